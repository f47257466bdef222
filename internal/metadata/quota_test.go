package metadata

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/units"
)

func limiting(subject Subject, produce, consume int64) Command {
	return Command{ChangeQuota: &ChangeQuota{Subject: subject, Produce: &produce, Consume: &consume}}
}

func TestTheFirstQuotaThatMatchesCounts(t *testing.T) {
	s := newScript(t, "")
	ranked := []Subject{{"ann", "app"}, {"ann", Any}, {"ann", ""}, {Any, "app"}, {Any, Any}, {Any, ""}, {"", "app"}, {"", Any}}
	for _, subject := range append([]Subject{{"bob", "app"}, {"ann", "other"}}, ranked...) {
		s.do(limiting(subject, 1, 0))
	}
	if limit, _ := s.LimitOf(Produced, "ann", ""); limit.Subject != (Subject{"ann", Any}) {
		t.Errorf("a client without an id gets %+v", limit)
	}
	for _, want := range ranked {
		if limit, limited := s.LimitOf(Produced, "ann", "app"); !limited || limit.Subject != want {
			t.Errorf("got %+v, want %+v", limit, want)
		}
		s.do(limiting(want, 0, 0))
	}
	if limit, limited := s.LimitOf(Produced, "ann", "app"); limited || len(s.Quotas) != 2 {
		t.Errorf("got %+v from %+v", limit, s.Quotas)
	}
}

func TestEachFlowFindsItsOwnQuota(t *testing.T) {
	s := newScript(t, "")
	s.do(limiting(Subject{User: Any}, 10, 20))
	s.do(limiting(Subject{User: "ann"}, 30, 0))
	if limit, _ := s.LimitOf(Consumed, "ann", "app"); limit.Rate != 20 {
		t.Errorf("got %+v", limit)
	}
	s.do(Command{ChangeQuota: &ChangeQuota{Subject: Subject{User: "ann"}, Consume: new(int64(units.Unlimited))}})
	_, limited := s.LimitOf(Consumed, "ann", "app")
	if limit, _ := s.LimitOf(Produced, "ann", "app"); limited || limit.Rate != 30 {
		t.Errorf("the quotas are %+v", s.Quotas)
	}
}

func TestQuotasThatAreRefused(t *testing.T) {
	s := newScript(t, "")
	for _, subject := range []Subject{{}, {User: "a\nb"}, {ClientID: "\xff"}, {ClientID: "app "}, {ClientID: strings.Repeat("x", 256)}} {
		s.refused(Invalid, limiting(subject, 1, 1))
	}
	s.refused(Invalid, limiting(Subject{User: "ann"}, 1, -2))
	for i := range maxQuotas {
		s.Quotas = append(s.Quotas, Quota{Subject: Subject{User: strconv.Itoa(maxQuotas + i)}, Produce: 1})
	}
	s.refused(Conflict, limiting(Subject{User: "ann"}, 1, 1))
	s.do(limiting(s.Quotas[0].Subject, 2, 2))
}
