package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// security goes by a fresh state, so that it misses no node that has just joined, and no ACL that was just made.
func (s *server) security(r *http.Request) (api.Security, error) {
	within, err := units.ParseDuration(cmp.Or(r.URL.Query().Get("since"), "1h"))
	if err != nil {
		return api.Security{}, metadata.Errorf(metadata.Invalid, "since: %v", err)
	}
	state, err := s.freshState(r.Context())
	if err != nil {
		return api.Security{}, err
	}
	return s.Inspector.Check(r.Context(), state, within), nil
}

func (s *server) measureCertificates(m scrape) {
	for _, e := range s.Inspector.Keys.Keys().Expiries(time.Now()) {
		m.set("ebb_certificate_expiry_timestamp_seconds", "When a certificate or an authority that this node has in use expires.",
			float64(e.Certificate.NotAfter.Unix()), "flag", e.Flag)
	}
}
