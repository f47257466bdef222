package metadata

import (
	"github.com/ebb/ebb/internal/ids"
)

// Command is one entry of the metadata log. Exactly one field is set.
//
// The lists are of compare-and-sets that stand or fall one by one, and whose
// proposers read the outcome from the state.
type Command struct {
	Register    *Register    `json:"register,omitempty"`
	Ready       *Process     `json:"ready,omitempty"`
	Listen      *Listen      `json:"listen,omitempty"`
	Fence       *Fence       `json:"fence,omitempty"`
	Unfence     *Process     `json:"unfence,omitempty"`
	Stop        *Process     `json:"stop,omitempty"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	Remove      *Remove      `json:"remove,omitempty"`
	Seat        *Seat        `json:"seat,omitempty"`
	Raise       *Raise       `json:"raise,omitempty"`

	CreateTopic        *CreateTopic        `json:"create_topic,omitempty"`
	DeleteTopic        *DeleteTopic        `json:"delete_topic,omitempty"`
	GrowTopic          *GrowTopic          `json:"grow_topic,omitempty"`
	ConfigureTopic     *ConfigureTopic     `json:"configure_topic,omitempty"`
	FinishRestore      *FinishRestore      `json:"finish_restore,omitempty"`
	RefuseTopics       *RefuseTopics       `json:"refuse_topics,omitempty"`
	Configure          *Configure          `json:"configure,omitempty"`
	ReserveProducerIDs *ReserveProducerIDs `json:"reserve_producer_ids,omitempty"`
	ChangeAccess       *ChangeAccess       `json:"change_access,omitempty"`
	ChangeQuota        *ChangeQuota        `json:"change_quota,omitempty"`
	SetDecoyKey        []byte              `json:"set_decoy_key,omitempty"`
	Audit              []Entry             `json:"audit,omitempty"`

	Alter   []Alter    `json:"alter,omitempty"`
	Elect   []Election `json:"elect,omitempty"`
	Prefer  *Prefer    `json:"prefer,omitempty"`
	Damaged *Damaged   `json:"damaged,omitempty"`
	Archive *Archive   `json:"archive,omitempty"`

	Mark       Marks       `json:"mark,omitempty"`
	AcceptLoss *AcceptLoss `json:"accept_loss,omitempty"`

	Declare *Declare `json:"declare,omitempty"`
	Cancel  *Cancel  `json:"cancel,omitempty"`
	Work    *Work    `json:"work,omitempty"`
}

// Result is what a command has to say beyond the new state.
type Result struct {
	Node            ids.Node        // Register
	Incarnation     ids.Incarnation // Register
	FirstProducerID int64           // ReserveProducerIDs
	Lost            []string        // Remove
}

// Apply returns the state after the command at a log index. An error is an
// *Error, and then only the index has changed, or else ErrNewerFormat.
func (s *State) Apply(index uint64, c Command) (*State, Result, error) {
	if err := c.checkKnown(); err != nil {
		return s, Result{}, err
	}
	x := s.begin(index)
	if err := x.apply(c); err != nil {
		return s.begin(index).State, Result{}, err
	}
	return x.State, x.result, nil
}

// Check returns the error that the command would meet if it were proposed now.
func (s *State) Check(c Command) error {
	if err := s.Allow(c.Needs()); err != nil {
		return err
	}
	_, _, err := s.Apply(s.Index+1, c)
	return err
}

func (x *tx) apply(c Command) *Error {
	switch {
	case c.Register != nil:
		return x.register(*c.Register)
	case c.Listen != nil:
		return x.listen(*c.Listen)
	case c.Ready != nil:
		return x.ready(*c.Ready)
	case c.Fence != nil:
		x.fence(*c.Fence)
	case c.Unfence != nil:
		return x.unfence(*c.Unfence)
	case c.Stop != nil:
		return x.stop(*c.Stop)
	case c.Maintenance != nil:
		return x.maintenance(*c.Maintenance)
	case c.Remove != nil:
		return x.remove(*c.Remove)
	case c.Seat != nil:
		return x.seat(*c.Seat)
	case c.Raise != nil:
		return x.raise(*c.Raise)
	case c.CreateTopic != nil:
		return x.createTopic(*c.CreateTopic)
	case c.DeleteTopic != nil:
		return x.deleteTopic(*c.DeleteTopic)
	case c.GrowTopic != nil:
		return x.growTopic(*c.GrowTopic)
	case c.ConfigureTopic != nil:
		return x.configureTopic(*c.ConfigureTopic)
	case c.FinishRestore != nil:
		return x.finishRestore(*c.FinishRestore)
	case c.RefuseTopics != nil:
		x.refuseTopics(*c.RefuseTopics)
	case c.Configure != nil:
		return x.configure(*c.Configure)
	case c.ReserveProducerIDs != nil:
		x.result.FirstProducerID = x.NextProducerID
		x.NextProducerID += int64(c.ReserveProducerIDs.Count)
	case c.ChangeAccess != nil:
		return x.changeAccess(*c.ChangeAccess)
	case c.ChangeQuota != nil:
		return x.changeQuota(*c.ChangeQuota)
	case c.SetDecoyKey != nil:
		x.DecoyKey = c.SetDecoyKey
	case c.Audit != nil:
		x.audit(c.Audit)
	case c.Alter != nil:
		for _, a := range c.Alter {
			x.alter(a)
		}
	case c.Elect != nil:
		for _, e := range c.Elect {
			x.elect(e)
		}
	case c.Prefer != nil:
		x.prefer(*c.Prefer)
	case c.Damaged != nil:
		return x.damaged(*c.Damaged)
	case c.Archive != nil:
		return x.archive(*c.Archive)
	case c.Mark != nil:
		x.mark(c.Mark)
	case c.AcceptLoss != nil:
		return x.acceptLoss(*c.AcceptLoss)
	case c.Declare != nil:
		return x.declare(*c.Declare)
	case c.Cancel != nil:
		return x.cancel(*c.Cancel)
	case c.Work != nil:
		x.work(*c.Work)
	default:
		return Errorf(Invalid, "the command is empty")
	}
	return nil
}

// ReserveProducerIDs takes a block of ids for idempotent producers.
type ReserveProducerIDs struct {
	Count uint32 `json:"count"`
}
