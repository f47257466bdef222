package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/release"
)

// APIVersions returns the handler that tells a client what the table holds.
func APIVersions() Handler {
	serve := func(_ context.Context, call Call) (Reply, error) {
		resp, err := call.session.versions(call.Request)
		if err != nil {
			return nil, err
		}
		return call.Answer(resp), nil
	}
	return Handler{
		Serve:     serve,
		FirstCode: func(resp kmsg.Response) int16 { return resp.(*kmsg.ApiVersionsResponse).ErrorCode },
	}
}

// versions answers an ApiVersions request of any version, with what the cluster's level allows.
func (s *session) versions(r Request) (*kmsg.ApiVersionsResponse, error) {
	s.client.NoteVersions(r.Version)
	t, level := s.srv.cfg.APIs, s.srv.cfg.Metadata.State().Level
	resp := kmsg.NewPtrApiVersionsResponse()
	if own := t.Find(kmsg.ApiVersions); !own.Serves(r.Version) {
		// This answer has the layout of version 0, and tells the client what to try next.
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		resp.ApiKeys = append(resp.ApiKeys, own.advertised())
		return resp, nil
	}
	if _, err := Decode[kmsg.Request](r); err != nil {
		return nil, err
	}
	resp.Version = r.Version
	for api := range t.All() {
		if level.Has(api.Needs) {
			resp.ApiKeys = append(resp.ApiKeys, api.advertised())
		}
	}
	if level.Has(release.Transactions) {
		// Clients take up the protocol of KIP-890 only if they find this. The level never falls, and so serves as the epoch.
		const feature, version = "transaction.version", 2
		resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MinVersion: version, MaxVersion: version}}
		resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: version, MaxVersionLevel: version}}
		resp.FinalizedFeaturesEpoch = int64(level)
	}
	return resp, nil
}

func (a *API) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.Key.Int16(), MinVersion: a.Min, MaxVersion: a.Max}
}
