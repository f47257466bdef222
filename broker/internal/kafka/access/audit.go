package access

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/internal/metadata"
)

// Passes is May for a request that is refused if the caller may not. The audit trail learns of that.
func (c Caller) Passes(op kmsg.ACLOperation, r metadata.Resource) bool {
	if c.May(op, r) {
		return true
	}
	kind := Words(r.Type)
	if r.Type == kmsg.ACLResourceTypeCluster {
		r.Name = ""
	}
	why := fmt.Sprintf("not allowed %s on the %s", Words(op), kind)
	c.Trail.Record(c.source(), audit.Denial(c.API.Name(), r.Name, why))
	return false
}

// Record puts the changes that the caller has asked for into the audit trail.
func (c Caller) Record(ctx context.Context, events ...audit.Event) {
	c.Trail.RecordChanges(ctx, c.source(), events...)
}

func (c Caller) source() audit.Source {
	return audit.Source{User: c.User(), From: c.Host, Client: c.ClientID}
}

// Words writes one of Kafka's constants as the command line does, such as describe-configs.
func Words(constant fmt.Stringer) string {
	return strings.ToLower(strings.ReplaceAll(constant.String(), "_", "-"))
}
