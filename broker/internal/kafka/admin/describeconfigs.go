package kafka

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

type configEntry = kmsg.DescribeConfigsResponseResourceConfig

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// guarded is what an ACL must be about to give access to the settings.
func (r resource) guarded() metadata.Resource {
	if r.kind == kmsg.ConfigResourceTypeTopic {
		return onTopic(r.name)
	}
	return metadata.Whole()
}

func (s *session) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	resp, state := kmsg.NewPtrDescribeConfigsResponse(), s.Fresh(ctx)
	seen := map[resource]bool{}
	for _, r := range req.Resources {
		subject := resource{r.ResourceType, r.ResourceName}
		var configs []configEntry
		var err error
		if seen[subject] && len(r.ConfigNames) == 0 {
			// Or a small request could demand a huge answer.
			err = refuse(kerr.InvalidRequest, "the request names it more than once")
		} else if err = s.need(opDescribeConfigs, subject.guarded()); err == nil {
			configs, err = s.configsOf(state, subject)
		}
		seen[subject] = true
		rr := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		rr.ErrorCode, rr.ErrorMessage = s.status(err)
		for _, c := range configs {
			if len(r.ConfigNames) > 0 && !slices.Contains(r.ConfigNames, c.Name) {
				continue
			}
			if req.IncludeSynonyms {
				c.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: c.Name, Value: c.Value, Source: c.Source}}
			}
			rr.Configs = append(rr.Configs, c)
		}
		resp.Resources = append(resp.Resources, rr)
	}
	return resp
}

func (s *session) configsOf(state *metadata.State, r resource) ([]configEntry, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		if invalid := metadata.CheckTopicName(r.name); invalid != nil {
			return nil, invalid
		}
		t, err := named(r.name).in(state)
		if err != nil {
			return nil, err
		}
		return topicConfigs(t), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, r.unsupported()
	case r.name == "": // what is set for all brokers
		return nil, nil
	case r.name != strconv.Itoa(int(s.cfg.Node)):
		return nil, refuse(kerr.InvalidRequest, "this is node %d, not %.100q", s.cfg.Node, r.name)
	}
	return s.brokerConfigs(state), nil
}

func (r resource) unsupported() error {
	return refuse(kerr.InvalidRequest, "ebb has no settings for a resource of type %s", r.kind)
}

func topicConfigs(t *metadata.Topic) []configEntry {
	var configs []configEntry
	for _, setting := range metadata.TopicSettings() {
		value, chosen := t.Setting(setting)
		c := configEntry{Name: setting.Name, Value: &value, IsDefault: !chosen, Source: kmsg.ConfigSourceDefaultConfig, ConfigType: kmsg.ConfigType(setting.Type)}
		if chosen {
			c.Source = kmsg.ConfigSourceDynamicTopicConfig
		}
		configs = append(configs, c)
	}
	return configs
}

// brokerConfigs shows, under Kafka's names, the facts that tools and Kafka Streams look for.
func (s *session) brokerConfigs(state *metadata.State) []configEntry {
	var configs []configEntry
	add := func(name string, kind kmsg.ConfigType, value string) {
		configs = append(configs, configEntry{Name: name, Value: &value, ReadOnly: true, IsDefault: true, Source: kmsg.ConfigSourceDefaultConfig, ConfigType: kind})
	}
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(state.Settings.AutoCreateTopics))
	add("broker.id", kmsg.ConfigTypeInt, strconv.Itoa(int(s.cfg.Node)))
	add("default.replication.factor", kmsg.ConfigTypeInt, strconv.Itoa(state.DefaultFactor()))
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, "true")
	add("log.dirs", kmsg.ConfigTypeString, s.cfg.DataDir)
	add("node.id", kmsg.ConfigTypeInt, strconv.Itoa(int(s.cfg.Node)))
	add("num.partitions", kmsg.ConfigTypeInt, "1")
	add("offsets.topic.num.partitions", kmsg.ConfigTypeInt, strconv.Itoa(metadata.OffsetsPartitions))
	add("replica.lag.time.max.ms", kmsg.ConfigTypeLong, strconv.FormatInt(state.Settings.ReplicaLagTime.Milliseconds(), 10))
	add("socket.request.max.bytes", kmsg.ConfigTypeInt, strconv.Itoa(maxProduceFrame))
	for _, setting := range metadata.TopicSettings() {
		switch kind := kmsg.ConfigType(setting.Type); setting.Name {
		case "cleanup.policy", "retention.bytes", "retention.ms", "segment.bytes":
			add("log."+setting.Name, kind, setting.Default)
		case "max.message.bytes":
			add("message.max.bytes", kind, setting.Default)
		}
	}
	return configs
}
