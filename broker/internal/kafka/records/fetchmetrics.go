package records

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/ebb/ebb/broker/internal/kafka/fetchsession"
)

// Instrument shows fetch sessions, and reads from this node as a follower, in the metrics.
func (ps *Partitions) Instrument(registry prometheus.Registerer) {
	with := promauto.With(registry)
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	counter := func(name, help string, value func() int64) {
		with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	usage := func() fetchsession.Usage { return ps.sessions.Usage(time.Now()) }
	gauge("ebb_fetch_sessions", "Open fetch sessions.", func() int { return usage().Sessions })
	gauge("ebb_fetch_session_partitions", "Partitions in all fetch sessions.", func() int { return usage().Partitions })
	counter("ebb_fetch_session_evictions_total", "Fetch sessions that were idle or outgrew a limit.", func() int64 { return usage().Evicted })
	counter("ebb_fetch_sessions_declined_total", "Requests for a fetch session that found no room.", func() int64 { return usage().Declined })
	counter("ebb_follower_read_bytes_total", "Bytes of records that consumers got from this node as a follower.", ps.nearby.bytes.Load)
	counter("ebb_follower_read_refusals_total", "Times that this follower named the leader in place of serving.", ps.nearby.sentBack.Load)
}
