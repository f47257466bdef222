package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ebb/ebb/internal/dbguard"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

// demandsFile is in the data directory of a node that has demanded logins or TLS. It says which of them the node last did.
const demandsFile = "demands.json"

// Transition says what a node has and does not demand yet, so that it can be turned on one node at a time.
// A node in transition is not secure. It needs cluster level 2.
type Transition struct {
	// Logins lets in clients that do not log in and nodes that prove nothing, and does not enforce ACLs.
	// Only users and ACLs themselves are guarded.
	Logins bool
	// TLS takes plaintext too, on the ports that have the node's certificate.
	TLS bool
}

func (t Transition) waives() peer.Demands { return peer.Demands{Proof: t.Logins, TLS: t.TLS} }

// nameDemands writes them as the value of --transitional.
func nameDemands(d peer.Demands) string {
	var names []string
	if d.Proof {
		names = append(names, "logins")
	}
	if d.TLS {
		names = append(names, "tls")
	}
	return strings.Join(names, ",")
}

// transitionFault is empty if the node has all that it is to waive.
func (s Security) transitionFault() string {
	t := s.Transitional
	switch {
	case t.Logins && !s.secured():
		return "--transitional logins leads to a secured cluster; also give --cluster-secret-file and --admin-password-file"
	case t.TLS && s.Certificate == nil:
		return "--transitional tls leads to a cluster with TLS; also give --tls-cert and --tls-key"
	case t.TLS && !t.Logins && s.PeerCAs != nil && s.ClusterSecret == "":
		return "with --peer-ca alone, a node without TLS cannot prove itself; keep the cluster secret, or give --transitional logins,tls"
	case s.Reopen && !t.waives().Any():
		return "--reopen needs --transitional, which says what is to be opened"
	}
	return ""
}

// beginTransition waives what the operator has asked, but nothing that this node or another already demands.
// So a flag that is left over, or given by mistake, does not open a closed cluster. It must be called before the node dials.
func (n *incarnation) beginTransition() error {
	waived := n.cfg.Security.Transitional.waives()
	wary := waived.Any() && !n.cfg.Security.Reopen
	if wary {
		before, err := n.readDemands()
		if err != nil {
			return fmt.Errorf("cannot tell whether this node has been secured before: %w; start it without --transitional, or with --reopen", err)
		}
		waived = waived.Without(before)
	}
	n.cfg.keys.Peers().Waive(waived, wary)
	return nil
}

// settleTransition must be called once the node has joined, and so has heard from another node if there is one.
func (n *incarnation) settleTransition() error {
	n.cfg.keys.Peers().Settle()
	if !n.member.Quorum.State().Level.Has(release.Transition) {
		n.launch(n.recordDemandsLater)
		return nil
	}
	return n.recordDemands()
}

// unwaived returns what the node demands, though it was told not to.
func (n *incarnation) unwaived() peer.Demands {
	return n.cfg.Security.Transitional.waives().Without(n.cfg.keys.Peers().Waived())
}

func (n *incarnation) readDemands() (peer.Demands, error) {
	demands, err := dbguard.ReadJSON[peer.Demands](n.fs, filepath.Join(n.cfg.DataDir, demandsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return peer.Demands{}, nil
	}
	return demands, err
}

// recordDemands writes only what has changed, so a node that has always been open has no such file.
func (n *incarnation) recordDemands() error {
	demands := n.cfg.keys.Peers().Demands()
	if before, err := n.readDemands(); err == nil && before == demands {
		return nil
	}
	return dbguard.WriteJSON(n.fs, filepath.Join(n.cfg.DataDir, demandsFile), demands)
}
