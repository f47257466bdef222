package broker

import (
	"context"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// placing is the quorum as a coordinator sees it. The topic that the coordinator creates is placed by the controller, as any other.
type placing struct {
	*quorum.Node
	controller *controller.Controller
}

func (p placing) Propose(ctx context.Context, command metadata.Command) (metadata.Result, error) {
	if err := p.controller.Place(ctx, []metadata.Command{command}, false)[0]; err != nil {
		return metadata.Result{}, err
	}
	return p.Node.Propose(ctx, command)
}
