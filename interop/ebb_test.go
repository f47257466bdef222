package interop

import (
	"errors"
	"fmt"
	"net/http"
)

// ebbOperator follows the manual.
type ebbOperator struct{ *cluster }

func (o ebbOperator) drain(id int32) { o.ebb("drain", fmt.Sprint(id)) }

func (o ebbOperator) stop(id int32) {
	if err := o.nodes[id].terminate(); err != nil {
		o.t.Fatalf("node %d did not stop cleanly: %v", id, err)
	}
}

func (o ebbOperator) restore(id int32) {
	o.start(id)
	o.ebb("drain", "cancel", fmt.Sprint(id))
	o.ready(id)
	o.ebb("status", "--wait", "--timeout", "1m")
}

func (o ebbOperator) rebalance() { o.ebb("rebalance") }

// resume waits only for the node's own probe, as Kubernetes does.
func (o ebbOperator) resume(id int32) {
	o.start(id)
	o.ready(id)
}

func (o ebbOperator) ready(id int32) {
	probe := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	o.must(fmt.Sprintf("wait for node %d to be ready", id), func() error {
		response, err := probe.Get("http://" + o.addrs[id] + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
}
