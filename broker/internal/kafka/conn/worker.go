package conn

import (
	"context"
)

// Worker serves one API on one connection, and may go on working for a request after Serve
// has returned. Only the connection's reader calls its methods.
type Worker interface {
	// Serve is as in Handler.
	Serve(context.Context, Call) (Reply, error)
	// Hurry says that a request of another API has come, whose answer waits behind the worker's.
	Hurry()
	// Linger is called when no more requests will come, before the connection's
	// context ends. It waits for the work that must not be cut short.
	Linger()
	// Wait is called last, and returns when the worker's goroutines have ended.
	Wait()
}

// workers are those of one connection.
type workers []apiWorker

type apiWorker struct {
	Worker
	api *API
}

// of returns an API's worker, which it makes for the first request.
func (ws *workers) of(api *API, stop context.CancelCauseFunc) Worker {
	for _, w := range *ws {
		if w.api == api {
			return w.Worker
		}
	}
	w := api.NewWorker(stop)
	*ws = append(*ws, apiWorker{Worker: w, api: api})
	return w
}

func (ws *workers) hurryOthers(api *API) {
	for _, w := range *ws {
		if w.api != api {
			w.Hurry()
		}
	}
}

func (ws *workers) linger() {
	for _, w := range *ws {
		w.Linger()
	}
}

func (ws *workers) wait() {
	for _, w := range *ws {
		w.Wait()
	}
}
