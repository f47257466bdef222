package kafka

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
)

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
		Name: "ebb_request_duration_seconds", Help: "Time from a Kafka request to its response. That of Fetch and JoinGroup includes the wait that the client asked for.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	}, []string{"api"})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "ebb_connections", Help: "Open Kafka connections."}, func() float64 { return float64(len(srv.connected())) })

	for _, e := range srv.endpoints {
		if e == nil {
			continue
		}
		// An API that nobody uses has no series, and one in use has its labels looked up once.
		e.serve = measure(e.serve, sync.OnceValue(func() *meter {
			api := e.key.Name()
			return &meter{
				requests: requests.WithLabelValues(api), received: received.WithLabelValues(api), sent: sent.WithLabelValues(api),
				durations: durations.WithLabelValues(api), errors: errs.MustCurryWith(prometheus.Labels{"api": api}),
				codes: codesOf(reflect.TypeOf(e.key.Response()).Elem()),
			}
		}))
	}
}

// meter holds the series of one API.
type meter struct {
	requests, received, sent prometheus.Counter
	durations                prometheus.Observer
	errors                   *prometheus.CounterVec
	codes                    codes
}

type serveFunc = func(*session, context.Context, request) (reply, error)

func measure(serve serveFunc, series func() *meter) serveFunc {
	return func(s *session, ctx context.Context, req request) (reply, error) {
		m, began := series(), time.Now()
		m.requests.Inc()
		m.received.Add(float64(req.size))
		r, err := serve(s, ctx, req)
		if r == nil || err != nil {
			return r, err
		}
		return &measured{r, m, began}, nil
	}
}

type measured struct {
	reply
	meter *meter
	began time.Time
}

func (r *measured) finish(ctx context.Context, h header, out *output) error {
	m, before := r.meter, out.size()
	if wait, ok := r.reply.(awaited); ok {
		r.reply = answered{wait()}
	}
	if err := r.reply.finish(ctx, h, out); err != nil {
		return err
	}
	m.durations.Observe(time.Since(r.began).Seconds())
	m.sent.Add(float64(out.size() - before))
	if failed := r.firstError(); failed != nil {
		m.errors.WithLabelValues(failed.Message).Inc()
	}
	return nil
}

func (r *measured) firstError() *kerr.Error {
	var err error
	switch reply := r.reply.(type) {
	case answered:
		return kerr.TypedErrorForCode(r.meter.codes.first(reflect.ValueOf(reply.resp).Elem()))
	case *production:
		for i := 0; i < len(reply.batches) && err == nil; i++ {
			err = reply.batches[i].err
		}
	case *fetching:
		for i := 0; i < len(reply.parts) && err == nil; i++ {
			err = reply.parts[i].err
		}
	}
	if err == nil {
		return nil
	}
	if known := classify(err); known != nil {
		return known
	}
	return kerr.KafkaStorageError
}

// codes are the fields of a response, or of a part of one, that hold or lead to an ErrorCode.
type codes []struct {
	field int
	list  codes // nil for the code itself
}

func codesOf(t reflect.Type) (c codes) {
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode":
			c = append(c, codes{{field: i}}...)
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			if inner := codesOf(f.Type.Elem()); inner != nil {
				c = append(c, codes{{i, inner}}...)
			}
		}
	}
	return c
}

func (c codes) first(v reflect.Value) (code int16) {
	for _, at := range c {
		field := v.Field(at.field)
		if at.list == nil {
			code = int16(field.Int())
		}
		for i := 0; at.list != nil && i < field.Len() && code == 0; i++ {
			code = at.list.first(field.Index(i))
		}
		if code != 0 {
			break
		}
	}
	return code
}
