package membership

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/quorum"
)

// readyLog opens the copy of the metadata. One that is damaged or retired is
// set aside, and the node becomes a new member with an empty one.
func (j *Joiner) readyLog() error {
	id := j.who()
	var err error
	if j.log == nil {
		j.log, err = quorum.OpenLog(j.config.FS, j.path(logDir), j.logger)
	}
	knowsNoOther := id.Cluster == "" || !j.hasContacts()
	switch {
	case err == nil && j.log.Member() != id.Retired:
		return nil
	case err == nil:
		err = errors.New("it is incomplete, or from before the quorum was rebuilt")
	case !errors.Is(err, quorum.ErrDamaged):
		return err
	case knowsNoOther:
		return fmt.Errorf("%w; this node knows of no other that has a copy, so restore the data directory from a backup", err)
	}
	aside := j.path(fmt.Sprintf("%s.set-aside-%s", logDir, time.Now().UTC().Format("20060102T150405.000000000")))
	j.logger.Warn("setting this node's copy of the metadata aside, to fetch a new one; its records stay", "reason", err, "kept_in", aside)
	if err := j.closeLog(); err != nil {
		return err
	}
	if err := j.rename(j.path(logDir), aside); err != nil {
		return err
	}
	j.log, err = quorum.OpenLog(j.config.FS, j.path(logDir), j.logger)
	return err
}

// hasContacts reports whether the node has the address of any other, from its identity or from --join.
func (j *Joiner) hasContacts() bool { return len(j.who().Peers) > 0 || len(j.config.Join) > 0 }

func (j *Joiner) closeLog() error {
	if j.log == nil {
		return nil
	}
	log := j.log
	j.log = nil
	return log.Close()
}

// retire gives up a member for good, and returns the ErrRejoin that says why.
func (j *Joiner) retire(member ids.Member, why error, also func(*identity)) error {
	err := j.update(func(id *identity) {
		id.Retired = member
		also(id)
	})
	if err != nil {
		return fmt.Errorf("%w; %w", why, err)
	}
	return fmt.Errorf("%w: %w", why, ErrRejoin)
}
