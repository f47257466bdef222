package httpapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// errRefused makes a reply a 409 that carries its document in place of an api.Error.
// Only calls that declare jobs or finish an upgrade use it, and a client knows such a body by its state.
var errRefused = errors.New("refused")

// explained is a refusal with the cause to list its partitions under.
type explained struct {
	error
	cause problem.Cause
}

func (e explained) Unwrap() error { return e.error }

func explain(err error, cause problem.Cause) error {
	if refused, ok := errors.AsType[*metadata.Error](err); ok && len(refused.Partitions) > 0 {
		return explained{err, cause}
	}
	return err
}

// reply writes what a call returns. It is the one place where errors become statuses.
func reply[T any](call func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := call(r)
		switch {
		case err == nil:
			write(w, http.StatusOK, value)
		case errors.Is(err, errRefused):
			write(w, http.StatusConflict, value)
		default:
			Fail(w, err)
		}
	}
}

// Fail writes an error. One that is no refusal means that the node cannot serve now.
func Fail(w http.ResponseWriter, err error) {
	body := api.Error{Message: err.Error(), Problems: []api.Problem{}}
	status := http.StatusServiceUnavailable
	if refused, ok := errors.AsType[*metadata.Error](err); ok {
		switch refused.Kind {
		case metadata.NotFound:
			status = http.StatusNotFound
		case metadata.Conflict, metadata.Exists, metadata.Stale:
			status = http.StatusConflict
		default:
			status = http.StatusBadRequest
		}
		if why, ok := errors.AsType[explained](err); ok {
			body.Problems = append(body.Problems, why.cause.Problem(refused.Partitions...))
		}
	}
	write(w, status, body)
}

func write[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // An error means that the client has gone.
}

// read parses a body, of which an empty one is the zero value.
func read[T any](r *http.Request) (value T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil && !errors.Is(err, io.EOF) {
		return value, metadata.Errorf(metadata.Invalid, "the body is not the JSON object that this call takes: %v", err)
	}
	return value, nil
}

// node returns the node in the path, or NoNode for a path that has none.
func node(r *http.Request) (ids.Node, error) {
	text := r.PathValue("node")
	if text == "" {
		return ids.NoNode, nil
	}
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return ids.NoNode, metadata.Errorf(metadata.Invalid, "%.40q is not a node id", text)
	}
	return ids.Node(id), nil
}
