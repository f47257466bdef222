package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// perDescribedSettings is the memory of all the settings of one resource in an answer, built and encoded.
const perDescribedSettings = 12 << 10

type configEntry = kmsg.DescribeConfigsResponseResourceConfig

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// guarded is what an ACL must be about to give access to the settings.
func (r resource) guarded() metadata.Resource {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return access.Topic(r.name)
	}
	return metadata.Whole()
}

func (r resource) unsupported() error {
	return codes.Refuse(kerr.InvalidRequest, "ebb has no settings for a resource of type %s", r.kind)
}

// DescribeConfigs shows the settings of topics, and of this node.
type DescribeConfigs struct {
	Cluster
	DataDir string
}

func (DescribeConfigs) Shape() shape.Shape {
	resources := shape.List(shape.PerName, shape.Int8, shape.Text, shape.Names())
	return shape.Struct(resources, shape.Since(1, shape.Int8), shape.Since(3, shape.Int8))
}

func (h DescribeConfigs) AnswerCost(req *kmsg.DescribeConfigsRequest) int {
	return perDescribedSettings * min(len(req.Resources), len(h.Metadata.State().Topics)+1)
}

func (h DescribeConfigs) Answer(ctx context.Context, caller access.Caller, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	state := h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrDescribeConfigsResponse()
	seen := map[resource]bool{}
	for _, r := range req.Resources {
		subject := resource{kind: r.ResourceType, name: r.ResourceName}
		wantsAll := len(r.ConfigNames) == 0
		var configs []configEntry
		var err error
		if seen[subject] && wantsAll {
			// Repeats would let a small request demand a huge answer.
			err = namedTwice()
		} else {
			configs, err = h.configsOf(caller, state, subject)
		}
		seen[subject] = true
		rr := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		rr.ErrorCode, rr.ErrorMessage = h.Codes.Status(err)
		for _, c := range configs {
			if !wantsAll && !slices.Contains(r.ConfigNames, c.Name) {
				continue
			}
			if req.IncludeSynonyms {
				synonym := kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: c.Name, Value: c.Value, Source: c.Source}
				c.ConfigSynonyms = append(c.ConfigSynonyms, synonym)
			}
			rr.Configs = append(rr.Configs, c)
		}
		resp.Resources = append(resp.Resources, rr)
	}
	return resp
}

func (DescribeConfigs) FirstCode(resp *kmsg.DescribeConfigsResponse) int16 {
	var code int16
	for _, r := range resp.Resources {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

func (h DescribeConfigs) configsOf(caller access.Caller, state *metadata.State, r resource) ([]configEntry, error) {
	if err := caller.Need(access.DescribeConfigs, r.guarded()); err != nil {
		return nil, err
	}
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		if invalid := metadata.CheckTopicName(r.name); invalid != nil {
			return nil, invalid
		}
		t, err := lookup.Named(r.name).In(state)
		if err != nil {
			return nil, err
		}
		return topicConfigs(t, state.Level), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, r.unsupported()
	case r.name == "": // what is set for all brokers
		return nil, nil
	case r.name != strconv.Itoa(int(h.Node)):
		return nil, codes.Refuse(kerr.InvalidRequest, "this is node %d, not %.100q", h.Node, r.name)
	}
	return h.brokerConfigs(state), nil
}

func topicConfigs(t *metadata.Topic, level release.Level) []configEntry {
	var configs []configEntry
	for _, setting := range metadata.TopicSettings(level) {
		value, chosen := t.Setting(setting)
		source := kmsg.ConfigSourceDefaultConfig
		if chosen {
			source = kmsg.ConfigSourceDynamicTopicConfig
		}
		configs = append(configs, configEntry{
			Name:       setting.Name,
			Value:      &value,
			IsDefault:  !chosen,
			Source:     source,
			ConfigType: kmsg.ConfigType(setting.Type),
		})
	}
	return configs
}

// brokerConfigs shows, under Kafka's names, the facts that tools and Kafka Streams look for.
func (h DescribeConfigs) brokerConfigs(state *metadata.State) []configEntry {
	var configs []configEntry
	add := func(name string, kind kmsg.ConfigType, value string) {
		configs = append(configs, configEntry{
			Name:       name,
			Value:      &value,
			ReadOnly:   true,
			IsDefault:  true,
			Source:     kmsg.ConfigSourceDefaultConfig,
			ConfigType: kind,
		})
	}
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(state.Settings.AutoCreateTopics))
	add("broker.id", kmsg.ConfigTypeInt, strconv.Itoa(int(h.Node)))
	add("default.replication.factor", kmsg.ConfigTypeInt, strconv.Itoa(state.DefaultFactor()))
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, "true")
	add("log.dirs", kmsg.ConfigTypeString, h.DataDir)
	add("node.id", kmsg.ConfigTypeInt, strconv.Itoa(int(h.Node)))
	add("num.partitions", kmsg.ConfigTypeInt, "1")
	add("offsets.topic.num.partitions", kmsg.ConfigTypeInt, strconv.Itoa(metadata.InternalPartitions))
	add("replica.lag.time.max.ms", kmsg.ConfigTypeLong, strconv.FormatInt(state.Settings.ReplicaLagTime.Milliseconds(), 10))
	add("socket.request.max.bytes", kmsg.ConfigTypeInt, strconv.Itoa(conn.MaxProduceFrame))
	for _, setting := range metadata.TopicSettings(state.Level) {
		kind := kmsg.ConfigType(setting.Type)
		switch setting.Name {
		case "cleanup.policy", "retention.bytes", "retention.ms", "segment.bytes":
			add("log."+setting.Name, kind, setting.Default)
		case "max.message.bytes":
			add("message.max.bytes", kind, setting.Default)
		}
	}
	return configs
}
