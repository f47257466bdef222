package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// preview tries settings on a copy of the metadata, and asks the leaders what they would then delete.
// It is a GET, so that whoever may see the sizes of topics may ask.
func (s *server) preview(r *http.Request) (api.Preview, error) {
	query := r.URL.Query()
	changes := map[string]string{}
	for _, pair := range query["set"] {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return api.Preview{}, metadata.Errorf(metadata.Invalid, "set=%.100q is not KEY=VALUE", pair)
		}
		changes[key] = value
	}
	now, err := s.freshState(r.Context())
	if err != nil {
		return api.Preview{}, err
	}
	if !now.Level.Has(release.Defaults) {
		return api.Preview{}, now.TooLow("a preview of settings", release.Defaults.Level())
	}
	next, err := trySettings(now, query["topic"], changes)
	if err != nil {
		return api.Preview{}, err
	}
	return s.compare(r.Context(), now, next), nil
}

// trySettings returns the state after a change of some topics' settings, or of the cluster's if there are no topics.
func trySettings(state *metadata.State, topics []string, changes map[string]string) (*metadata.State, error) {
	if len(topics) == 0 {
		configure := &metadata.Configure{Set: changes}
		if err := configure.CheckRates(); err != nil {
			return nil, err
		}
		next, _, err := state.Apply(state.Index+1, metadata.Command{Configure: configure})
		return next, err
	}
	for _, name := range topics {
		t := state.Topic(name)
		if t == nil {
			return nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q", name)
		}
		configure := &metadata.ConfigureTopic{ID: t.ID, Set: map[string]string{}}
		for key, value := range changes {
			if value == "" {
				configure.Reset = append(configure.Reset, key)
			} else {
				configure.Set[key] = value
			}
		}
		err := configure.Sift(state.Level)
		if err != nil {
			return nil, err
		}
		state, _, err = state.Apply(state.Index+1, metadata.Command{ConfigureTopic: configure})
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

// compare lists the topics that keep less in next than they do now.
func (s *server) compare(ctx context.Context, now, next *metadata.State) api.Preview {
	questions := map[ids.Node][]retention{}
	for t, p := range next.Partitions() {
		if t.Config.ExpiresSooner(now.TopicByID(t.ID).Config) {
			asked := retention{Partition: p.ID, MaxAge: t.Config.Retention, MaxBytes: t.Config.RetentionBytes}
			questions[p.Leader] = append(questions[p.Leader], asked)
		}
	}
	delete(questions, ids.NoNode)
	found := map[ids.Partition]expiry{}
	for _, answer := range gather(ctx, s.Transport, askExpiries, questions) {
		for _, e := range answer {
			found[e.Partition] = e
		}
	}

	preview := api.Preview{Topics: []api.TopicPreview{}}
	for t := range next.TopicsByName() {
		was := now.TopicByID(t.ID).Config
		loss := api.TopicPreview{Topic: t.Name, Compacted: t.Config.Compact && !was.Compact}
		if t.Config.ExpiresSooner(was) {
			for _, p := range t.Partitions {
				e, known := found[p.ID]
				loss.Bytes += e.Bytes
				loss.Records += e.Records
				loss.Unknown += metadata.FalseFirst(!known)
			}
		} else if !loss.Compacted {
			continue
		}
		preview.Bytes += loss.Bytes
		preview.Records += loss.Records
		preview.Topics = append(preview.Topics, loss)
	}
	return preview
}
