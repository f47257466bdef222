package kafka

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

type configEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alterConfigs is incrementalAlterConfigs that resets all that it does not name.
func (s *session) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	var resources []kmsg.IncrementalAlterConfigsRequestResource
	for _, r := range req.Resources {
		edits := make([]configEdit, len(r.Configs))
		for i, c := range r.Configs {
			edits[i] = configEdit{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value}
		}
		resources = append(resources, kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, Configs: edits})
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, r := range s.configure(ctx, resources, true, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(r))
	}
	return resp
}

func (s *session) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	return &kmsg.IncrementalAlterConfigsResponse{Resources: s.configure(ctx, req.Resources, false, req.ValidateOnly)}
}

func (s *session) configure(ctx context.Context, resources []kmsg.IncrementalAlterConfigsRequestResource, replace, validateOnly bool) []kmsg.IncrementalAlterConfigsResponseResource {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	state := s.Fresh(ctx)
	subject := func(i int) resource { return resource{resources[i].ResourceType, resources[i].ResourceName} }
	changes := make([]change, len(resources))
	for i, r := range resources {
		c := &changes[i]
		if c.err = cmp.Or(s.need(opAlterConfigs, subject(i).guarded()), checkEdits(r.Configs)); c.err != nil {
			continue
		}
		switch r.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			c.command.ConfigureTopic, c.err = configureTopic(state, r.ResourceName, r.Configs, replace)
		case kmsg.ConfigResourceTypeBroker:
			c.moot, c.err = true, checkBrokerEdits(r.Configs)
		default:
			c.err = subject(i).unsupported()
		}
	}
	refuseRepeats(changes, subject)
	s.commit(ctx, changes, validateOnly)

	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(resources))
	for i, r := range resources {
		results[i].ResourceType, results[i].ResourceName = r.ResourceType, r.ResourceName
		results[i].ErrorCode, results[i].ErrorMessage = s.status(changes[i].err)
	}
	return results
}

func checkEdits(edits []configEdit) error {
	seen := map[string]bool{}
	for _, e := range edits {
		switch {
		case seen[e.Name]:
			return refuse(kerr.InvalidRequest, "%.100q is named more than once", e.Name)
		case e.Op < kmsg.IncrementalAlterConfigOpSet || e.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return refuse(kerr.InvalidRequest, "there is no operation %d", e.Op)
		case e.Value == nil && e.Op != kmsg.IncrementalAlterConfigOpDelete:
			return refuse(kerr.InvalidRequest, "%.100q has no value", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

// checkBrokerEdits lets kafka-reassign-partitions set and clear its throttles. Moves follow move-rate instead.
func checkBrokerEdits(edits []configEdit) error {
	for _, e := range edits {
		switch e.Name {
		case "leader.replication.throttled.rate", "follower.replication.throttled.rate", "replica.alter.log.dirs.io.max.bytes.per.second":
		default:
			return refuse(kerr.InvalidConfig, "ebb has no broker setting %.100q to change; `ebb config list` shows the cluster's settings", e.Name)
		}
	}
	return nil
}

func configureTopic(state *metadata.State, name string, edits []configEdit, replace bool) (*metadata.ConfigureTopic, error) {
	t, err := named(name).in(state)
	if err != nil {
		return nil, err
	}
	c := &metadata.ConfigureTopic{ID: t.ID, Set: map[string]string{}, Replace: replace}
	for _, e := range edits {
		switch e.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			c.Set[e.Name] = *e.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			c.Reset = append(c.Reset, e.Name)
		default:
			if c.Set[e.Name], err = editList(t, e); err != nil {
				return nil, err
			}
		}
	}
	return c, c.Sift()
}

// editList returns a setting's value after an append or a subtraction.
func editList(t *metadata.Topic, e configEdit) (string, error) {
	settings := metadata.TopicSettings()
	i := slices.IndexFunc(settings, func(s metadata.TopicSetting) bool { return s.Name == e.Name && s.Type == metadata.TypeList })
	if i < 0 {
		return "", refuse(kerr.InvalidConfig, "%.100q is not a list", e.Name)
	}
	split := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	current, _ := t.Setting(settings[i])
	items, dropped := split(current), map[string]bool{}
	if e.Op == kmsg.IncrementalAlterConfigOpAppend {
		items = append(items, split(*e.Value)...)
	} else {
		for _, item := range split(*e.Value) {
			dropped[item] = true
		}
	}
	var kept []string
	for _, item := range items {
		if !dropped[item] {
			kept, dropped[item] = append(kept, item), true
		}
	}
	return strings.Join(kept, ","), nil
}
