package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *session) apiVersions(_ context.Context, r request) (reply, error) {
	resp := kmsg.NewPtrApiVersionsResponse()
	endpoints := s.endpoints
	if own := endpoints.find(kmsg.ApiVersions); !own.serves(r.version) {
		// In the layout of version 0, which tells the client what to try next.
		resp.ErrorCode, endpoints = kerr.UnsupportedVersion.Code, table{own}
	} else if _, err := r.decode(); err != nil {
		return nil, err
	} else {
		resp.Version = r.version
	}
	for _, e := range endpoints {
		if e != nil {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: e.key.Int16(), MinVersion: e.min, MaxVersion: e.max})
		}
	}
	return answered{resp}, nil
}
