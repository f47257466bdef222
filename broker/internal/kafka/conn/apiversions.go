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
	req, err := Decode[*kmsg.ApiVersionsRequest](r)
	if err != nil {
		return nil, err
	}
	resp.Version = r.Version
	if refusal := s.srv.checkAddressee(req); refusal != nil {
		resp.ErrorCode = refusal.Code
		return resp, nil //nolint:nilerr // The refusal is the answer.
	}
	for api := range t.All() {
		if level.Has(api.Needs) {
			resp.ApiKeys = append(resp.ApiKeys, api.advertised())
		}
	}
	addFeatures(resp, level)
	return resp, nil
}

// checkAddressee sends a client back to its first addresses if it means another node or cluster than the one that has this address now.
func (srv *Server) checkAddressee(req *kmsg.ApiVersionsRequest) *kerr.Error {
	namesCluster, namesNode := req.ClusterID != nil, req.NodeID != -1
	switch {
	case namesCluster != namesNode:
		return kerr.InvalidRequest
	case namesCluster && (*req.ClusterID != srv.cfg.Metadata.State().ID || req.NodeID != int32(srv.cfg.Node)):
		return kerr.RebootstrapRequired
	}
	return nil
}

// addFeatures names Kafka's own feature flags. Clients take up the transactions of KIP-890 only if they find theirs.
func addFeatures(resp *kmsg.ApiVersionsResponse, level release.Level) {
	add := func(needs release.Feature, name string, version int16) {
		if !level.Has(needs) {
			return
		}
		supported := kmsg.ApiVersionsResponseSupportedFeature{Name: name, MinVersion: version, MaxVersion: version}
		finalized := kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: version, MaxVersionLevel: version}
		resp.SupportedFeatures = append(resp.SupportedFeatures, supported)
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, finalized)
		resp.FinalizedFeaturesEpoch = int64(level) // The level never falls, and so can serve as this.
	}
	add(release.ConsumerGroups, "group.version", 1)
	add(release.Transactions, "transaction.version", 2)
}

func (a *API) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.Key.Int16(), MinVersion: a.Min, MaxVersion: a.Max}
}
