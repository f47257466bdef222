package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/custody"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
)

// These make a disk a custody.Store.

func (d *disk) Disk() ids.Disk        { return d.id }
func (d *disk) Note() ([]byte, error) { return d.note, nil }

func (d *disk) SetNote(note []byte) error {
	d.note = note
	return nil
}

func (d *disk) Renew() error {
	d.id = ids.Disk(d.host.w.unique())
	return nil
}

func (w *world) must(err error) {
	if err != nil {
		w.fail("a step that cannot fail succeeds", "%v", err)
	}
}

func (d *disk) openCustody() *custody.Ledger {
	ledger, err := custody.Open(d)
	d.host.w.must(err)
	return ledger
}

// checkRecords needs metadata from a linearizable read.
func (p *process) checkRecords() {
	wentBack, err := p.custody.Check(p.core.State().Marks[p.disk.id])
	p.w.must(err)
	if wentBack {
		p.w.tell("node %d finds that its records have gone back", p.id)
		if !p.disk.restored {
			p.w.fail("only a restored directory counts as one", "node %d is at mark %d", p.id, p.custody.Mark())
		}
	}
}

// vet comes between registering and serving, since a run that another node admitted has not checked its records yet.
func (p *process) vet() {
	p.vetting = true
	p.read(func(o quorum.Outcome) {
		state := p.core.State()
		switch {
		case o.Err != nil:
			p.vet()
			return
		case !state.IsLatest(p.run):
			return
		}
		p.checkRecords()
		if state.Node(p.id).Disk != p.disk.id {
			p.vetting, p.run.Incarnation = false, 0
			p.register()
			return
		}
		p.disk.restored = false
		p.w.must(p.custody.Begin(p.w.generation, p.w.unique()))
		mark := metadata.Marks{p.disk.id: p.custody.Mark()}
		p.propose(metadata.Command{Mark: mark}, 5*time.Second, func(quorum.Outcome) { p.serve() })
	})
}

// backUp copies a node's records, as a snapshot of its volume would.
func (w *world) backUp() {
	m := w.machine(w.anyNode())
	if m.gone || m.disk.restored || len(w.torn) > 0 || slices.ContainsFunc(m.disk.logs, func(l *log) bool { return l.stored.rotten }) {
		return
	}
	if m.backup != nil && !w.oneIn(4) {
		return
	}
	m.backup = &disk{host: m, id: m.disk.id, note: m.disk.note, restored: true}
	for _, l := range m.disk.logs {
		m.backup.logs = append(m.backup.logs, &log{disk: m.backup, ledger: l.ledger, stored: l.stored, earlier: l.stored})
	}
}

// restore puts a backup in the place of a node's records, and sometimes of its metadata too.
// A backup that is younger than the latest committed mark cannot be told from a torn log, which is another fault.
func (w *world) restore(m *machine) {
	if m.backup == nil || m.backup.openCustody().Mark() >= w.truth.Marks[m.backup.id] {
		return
	}
	whole := w.oneIn(2) && w.quorumCanBearLoss()
	if !w.lossOfAnyCopy(m, "restored from a backup") {
		return
	}
	w.counts[restores]++
	m.crash(w.oneIn(2), w.upTo(pick(w, 50*ms, 3000*ms)))
	m.disk, m.backup = m.backup, nil
	m.disk.crash(false)
	if whole {
		m.retireMember() // Package join does that before raft runs.
		m.marked = 0     // The backup may be from before the finish.
	}
}

func (m *machine) retireMember() {
	m.member, m.metadata, m.voters = ids.Member(m.w.unique()), quorum.Stored{}, nil
}

// lossOfAnyCopy is loss, except that in a reckless climate it may take the last complete copy of a partition.
func (w *world) lossOfAnyCopy(m *machine, what string) bool {
	if w.loss(m, what) {
		return true
	}
	if !w.reckless || m.gone || w.anyRot() {
		return false
	}
	w.fault(m, what+", whatever that costs")
	w.counts[losses]++
	w.doom(func(p *metadata.Partition) bool { return p.Replicas.Has(m.id) })
	return true
}

func (w *world) doom(which func(*metadata.Partition) bool) {
	for _, p := range w.truth.Partitions() {
		if which(p) {
			w.ledger(p.ID).doomed = true
		}
	}
}

// anyRot reports whether a log is damaged. Were it left as the last copy, it would stay so for ever.
func (w *world) anyRot() bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return slices.ContainsFunc(m.disk.logs, func(l *log) bool { return l.rotten || l.stored.rotten })
	})
}
