package conn

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
)

// meters has a function for each key in the table, which returns that API's series. An API
// that nobody uses has none, and one in use has its labels looked up once.
type meters []func() *meter

// meter holds the series of one API.
type meter struct {
	requests, received, sent prometheus.Counter
	durations                prometheus.Observer
	errors                   *prometheus.CounterVec
}

// bill is a request that has been counted, and whose answer has yet to be. The zero bill counts nothing.
type bill struct {
	meter *meter
	began time.Time
}

// open counts a request.
func (ms meters) open(h Header) bill {
	if ms == nil {
		return bill{}
	}
	m := ms[h.Key]()
	m.requests.Inc()
	m.received.Add(float64(h.Size))
	return bill{meter: m, began: time.Now()}
}

// account counts a finished reply, with its first error code and the bytes of its response.
func (b bill) account(code int16, bytes int) {
	m := b.meter
	if m == nil {
		return
	}
	m.durations.Observe(time.Since(b.began).Seconds())
	m.sent.Add(float64(bytes))
	if failed := kerr.TypedErrorForCode(code); failed != nil {
		m.errors.WithLabelValues(failed.Message).Inc()
	}
}

// throttling holds the series of quotas. They name the quota and not the client, whose ids have no bound.
type throttling struct{ requests, seconds *prometheus.CounterVec }

// count adds a pause of a request.
func (m *throttling) count(t *toll, pause time.Duration) {
	if m == nil {
		return
	}
	labels := []string{t.key.Name(), t.limit.User, t.limit.ClientID}
	m.seconds.WithLabelValues(labels...).Add(pause.Seconds())
	if !t.throttled {
		m.requests.WithLabelValues(labels...).Inc()
	}
}

// Instrument has every request counted and timed. It must be called before Serve.
func (srv *Server) Instrument(registry prometheus.Registerer) {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	requests := counter("ebb_requests_total", "Kafka requests received.", "api")
	errs := counter("ebb_request_errors_total", "Kafka responses with an error, by the first that each holds.", "api", "code")
	received := counter("ebb_request_bytes_total", "Bytes of Kafka requests.", "api")
	sent := counter("ebb_response_bytes_total", "Bytes of Kafka responses.", "api")
	durations := with.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "ebb_request_duration_seconds",
		Help:    "Time from a Kafka request to its response. That of Fetch and JoinGroup includes the wait that the client asked for.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	}, []string{"api"})
	with.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "ebb_connections", Help: "Open Kafka connections."},
		func() float64 { return float64(srv.Connections()) },
	)

	srv.throttling = &throttling{
		requests: counter("ebb_throttled_requests_total", "Requests that a quota held back or told to pause.", "api", "user", "client_id"),
		seconds:  counter("ebb_throttled_seconds_total", "Time for which a quota paused connections.", "api", "user", "client_id"),
	}

	srv.meters = make(meters, len(srv.cfg.APIs))
	for api := range srv.cfg.APIs.All() {
		name := api.Key.Name()
		srv.meters[api.Key] = sync.OnceValue(func() *meter {
			return &meter{
				requests:  requests.WithLabelValues(name),
				received:  received.WithLabelValues(name),
				sent:      sent.WithLabelValues(name),
				durations: durations.WithLabelValues(name),
				errors:    errs.MustCurryWith(prometheus.Labels{"api": name}),
			}
		})
	}
}
