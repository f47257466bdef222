package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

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

type (
	configEdit    = kmsg.IncrementalAlterConfigsRequestResourceConfig
	resourceEdits = kmsg.IncrementalAlterConfigsRequestResource
)

// IncrementalAlterConfigs changes the settings that it names.
type IncrementalAlterConfigs struct{ Cluster }

func (IncrementalAlterConfigs) Shape() shape.Shape {
	edits := shape.List(shape.PerSetting, shape.Text, shape.Int8, shape.Text)
	return shape.Struct(shape.List(shape.PerName, shape.Int8, shape.Text, edits), shape.Int8)
}

func (IncrementalAlterConfigs) AnswerCost(*kmsg.IncrementalAlterConfigsRequest) int { return 0 }

func (h IncrementalAlterConfigs) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.IncrementalAlterConfigsRequest,
) *kmsg.IncrementalAlterConfigsResponse {
	return h.configure(ctx, caller, req, false)
}

func (IncrementalAlterConfigs) FirstCode(resp *kmsg.IncrementalAlterConfigsResponse) int16 {
	var code int16
	for _, r := range resp.Resources {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

// AlterConfigs is IncrementalAlterConfigs that resets all that it does not name.
type AlterConfigs struct{ Cluster }

func (AlterConfigs) Shape() shape.Shape {
	settings := shape.List(shape.PerSetting, shape.Text, shape.Text)
	return shape.Struct(shape.List(shape.PerName, shape.Int8, shape.Text, settings), shape.Int8)
}

func (AlterConfigs) AnswerCost(*kmsg.AlterConfigsRequest) int { return 0 }

func (h AlterConfigs) Answer(ctx context.Context, caller access.Caller, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	outcome := h.configure(ctx, caller, asEdits(req), true)
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, r := range outcome.Resources {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(r))
	}
	return resp
}

func (AlterConfigs) FirstCode(resp *kmsg.AlterConfigsResponse) int16 {
	var code int16
	for _, r := range resp.Resources {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

// asEdits returns the request that sets the same values one by one.
func asEdits(req *kmsg.AlterConfigsRequest) *kmsg.IncrementalAlterConfigsRequest {
	all := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: req.ValidateOnly}
	for _, r := range req.Resources {
		edits := make([]configEdit, len(r.Configs))
		for i, c := range r.Configs {
			edits[i] = configEdit{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value}
		}
		edited := resourceEdits{ResourceType: r.ResourceType, ResourceName: r.ResourceName, Configs: edits}
		all.Resources = append(all.Resources, edited)
	}
	return all
}

// configure makes the edits. With replace, it also resets the settings that they do not name.
func (c Cluster) configure(
	ctx context.Context, caller access.Caller, req *kmsg.IncrementalAlterConfigsRequest, replace bool,
) *kmsg.IncrementalAlterConfigsResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	state := c.Metadata.Fresh(ctx)
	subject := func(i int) resource {
		return resource{kind: req.Resources[i].ResourceType, name: req.Resources[i].ResourceName}
	}
	changes := make([]change, len(req.Resources))
	for i, r := range req.Resources {
		item := &changes[i]
		item.err = cmp.Or(caller.Need(access.AlterConfigs, subject(i).guarded()), checkEdits(r.Configs))
		if item.err != nil {
			continue
		}
		switch r.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			item.command.ConfigureTopic, item.err = configureTopic(state, r.ResourceName, r.Configs, replace)
		case kmsg.ConfigResourceTypeBroker:
			*item = configureBrokers(state, r.ResourceName, r.Configs)
		default:
			item.err = subject(i).unsupported()
		}
	}
	refuseRepeats(changes, subject)
	c.commit(ctx, changes, req.ValidateOnly)

	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(req.Resources))
	for i, r := range req.Resources {
		results[i].ResourceType = r.ResourceType
		results[i].ResourceName = r.ResourceName
		err := changes[i].err
		if r.ResourceType == kmsg.ConfigResourceTypeBroker {
			err = brokerError(err)
		}
		results[i].ErrorCode, results[i].ErrorMessage = c.Codes.Status(err)
	}
	return &kmsg.IncrementalAlterConfigsResponse{Resources: results}
}

func checkEdits(edits []configEdit) error {
	seen := map[string]bool{}
	for _, e := range edits {
		switch {
		case seen[e.Name]:
			return codes.Refuse(kerr.InvalidRequest, "%.100q is named more than once", e.Name)
		case e.Op < kmsg.IncrementalAlterConfigOpSet || e.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return codes.Refuse(kerr.InvalidRequest, "there is no operation %d", e.Op)
		case e.Value == nil && e.Op != kmsg.IncrementalAlterConfigOpDelete:
			return codes.Refuse(kerr.InvalidRequest, "%.100q has no value", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

func configureTopic(state *metadata.State, name string, edits []configEdit, replace bool) (*metadata.ConfigureTopic, error) {
	t, err := lookup.Named(name).In(state)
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
			c.Set[e.Name], err = editTopicList(state, t, e)
			if err != nil {
				return nil, err
			}
		}
	}
	return c, c.Sift(state.Level)
}

// editTopicList is editList for a topic's setting.
func editTopicList(state *metadata.State, t *metadata.Topic, e configEdit) (string, error) {
	settings := metadata.TopicSettings(release.Highest)
	i := slices.IndexFunc(settings, func(s metadata.TopicSetting) bool { return s.Name == e.Name && s.Type == metadata.TypeList })
	if i < 0 {
		return "", notAList(e)
	}
	return editList(state.Setting(t, settings[i]), e), nil
}

func notAList(e configEdit) error {
	return codes.Refuse(kerr.InvalidConfig, "%.100q is not a list", e.Name)
}

// editList returns a setting's value after an append or a subtraction.
func editList(before string, e configEdit) string {
	split := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	items := split(before)
	dropped := map[string]bool{}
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
			kept = append(kept, item)
			dropped[item] = true // so that a repeat is left out
		}
	}
	return strings.Join(kept, ",")
}
