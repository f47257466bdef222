package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// perDescribedSettings is the memory of all the settings of one resource in an answer, built and encoded.
const perDescribedSettings = 12 << 10

type (
	configEntry = kmsg.DescribeConfigsResponseResourceConfig
	synonym     = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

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

// DescribeConfigs shows the settings of topics, of this node, and of all nodes.
type DescribeConfigs struct {
	Cluster
	DataDir string
}

func (DescribeConfigs) Shape() shape.Shape {
	resources := shape.List(shape.PerName, shape.Int8, shape.Text, shape.Names())
	return shape.Struct(resources, shape.Since(1, shape.Int8), shape.Since(3, shape.Int8))
}

func (h DescribeConfigs) AnswerCost(req *kmsg.DescribeConfigsRequest) int {
	return perDescribedSettings * min(len(req.Resources), len(h.Metadata.State().Topics)+2)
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
			if !req.IncludeSynonyms {
				c.ConfigSynonyms = nil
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
		return topicConfigs(state, t), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, r.unsupported()
	case r.name == allBrokers:
		return clusterConfigs(state), nil
	case r.name != strconv.Itoa(int(h.Node)):
		return nil, codes.Refuse(kerr.InvalidRequest, "this is node %d, not %.100q", h.Node, r.name)
	}
	return h.brokerConfigs(state), nil
}

// entryOf describes a setting. Its values are given in the order in which they count, so the first one holds.
func entryOf(name string, kind metadata.SettingType, values ...synonym) configEntry {
	return configEntry{
		Name:           name,
		Value:          values[0].Value,
		IsDefault:      values[0].Source == kmsg.ConfigSourceDefaultConfig,
		Source:         values[0].Source,
		ConfigType:     kmsg.ConfigType(kind),
		ConfigSynonyms: values,
	}
}

func topicConfigs(state *metadata.State, t *metadata.Topic) []configEntry {
	var configs []configEntry
	inherited := state.Inherited(t)
	for _, setting := range metadata.TopicSettings(state.Level) {
		var values []synonym
		own, set := t.Own(setting)
		if set {
			values = append(values, synonym{Name: setting.Name, Value: &own, Source: kmsg.ConfigSourceDynamicTopicConfig})
		}
		values = append(values, defaultsOf(setting.BrokerName(), inherited[setting.Name], t.BuiltIn(setting))...)
		entry := entryOf(setting.Name, setting.Type, values...)
		entry.IsDefault = !set
		entry.ConfigSynonyms = shownSynonyms(setting.Name, values)
		configs = append(configs, entry)
	}
	return configs
}

// brokerConfigs shows the cluster's settings under Kafka's names, and the facts that tools and Kafka Streams look for.
func (h DescribeConfigs) brokerConfigs(state *metadata.State) []configEntry {
	var configs []configEntry
	fact := func(name string, kind metadata.SettingType, value string) {
		entry := entryOf(name, kind, synonym{Name: name, Value: &value, Source: kmsg.ConfigSourceDefaultConfig})
		entry.ReadOnly = true
		configs = append(configs, entry)
	}
	fact("broker.id", metadata.TypeInt, strconv.Itoa(int(h.Node)))
	fact("delete.topic.enable", metadata.TypeBoolean, "true")
	fact("log.dirs", metadata.TypeString, h.DataDir)
	fact("node.id", metadata.TypeInt, strconv.Itoa(int(h.Node)))
	fact("offsets.topic.num.partitions", metadata.TypeInt, strconv.Itoa(metadata.InternalPartitions))
	fact("replica.lag.time.max.ms", metadata.TypeLong, strconv.FormatInt(state.Settings.ReplicaLagTime.Milliseconds(), 10))
	fact("socket.request.max.bytes", metadata.TypeInt, strconv.Itoa(conn.MaxProduceFrame))
	for _, s := range brokerSettings(state) {
		values := defaultsOf(s.name, s.chosen, s.builtIn)
		entry := entryOf(s.name, s.kind, values...)
		entry.ConfigSynonyms = shownSynonyms(s.name, values)
		configs = append(configs, entry)
	}
	return configs
}

// clusterConfigs shows what has been set for all brokers.
func clusterConfigs(state *metadata.State) []configEntry {
	var configs []configEntry
	for _, s := range brokerSettings(state) {
		if s.chosen != "" {
			configs = append(configs, entryOf(s.name, s.kind, defaultsOf(s.name, s.chosen, s.builtIn)[0]))
		}
	}
	return configs
}

// defaultsOf returns the cluster's value of a broker setting, if it has chosen one, and then the built-in one.
func defaultsOf(name, chosen, builtIn string) []synonym {
	last := synonym{Name: name, Value: &builtIn, Source: kmsg.ConfigSourceDefaultConfig}
	if chosen == "" {
		return []synonym{last}
	}
	return []synonym{{Name: name, Value: &chosen, Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig}, last}
}

// shownSynonyms names a setting's values as Kafka does. It leaves out a built-in value that is no broker
// setting's. One that Kafka keeps in hours is given so, and only behind a value of the cluster.
func shownSynonyms(name string, values []synonym) []synonym {
	var shown []synonym
	clusterChose := false
	for _, v := range values {
		builtIn := v.Source == kmsg.ConfigSourceDefaultConfig
		hours, inHours := hoursName(v.Name)
		switch {
		case !builtIn:
			clusterChose = v.Source == kmsg.ConfigSourceDynamicDefaultBrokerConfig
			v.Name = cmp.Or(v.Name, name)
		case v.Name == "", inHours && !clusterChose:
			continue
		case inHours:
			ms, _ := strconv.ParseInt(*v.Value, 10, 64) // It is built in.
			v.Name = hours
			v.Value = new(strconv.FormatInt(ms/time.Hour.Milliseconds(), 10))
		}
		shown = append(shown, v)
	}
	return shown
}
