package backup

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/tier"
)

const (
	retentionSetting = "retention.ms"
	minISRSetting    = "min.insync.replicas"
	remoteSetting    = "remote.storage.enable"
	// storeSetting also begins the names of the other settings that say where the shared store is.
	storeSetting = "remote-store"
	// aclsPerCommand keeps the entries of the metadata log small.
	aclsPerCommand = 1000
	// maxOrigin bounds a text that each restored topic has in the metadata.
	maxOrigin = 300
)

// Plan is what a cluster must do to begin a restore. It changes nothing that the cluster has, so it lacks what an earlier try has done.
type Plan struct {
	Begun
	// Store is the shared store that the cluster has afterwards.
	Store metadata.Store
	// Setup are to be proposed in order, and then Creations in any.
	Setup, Creations []metadata.Command
}

// planner tries each command on a copy of the state, so that a restore which would be refused changes nothing.
type planner struct {
	Plan
	Begin
	state *metadata.State
	nodes int
	now   time.Time
	// named has the topics of each note.
	named map[string][]string
}

// PlanRestore returns the plan, or a *metadata.Error. It does no I/O.
func PlanRestore(state *metadata.State, request Begin, now time.Time) (Plan, error) {
	p := &planner{Begin: request, state: state, nodes: len(state.Staying()), now: now, named: map[string][]string{}}
	steps := []func() error{p.checkOrigin, p.planTopics}
	if request.Whole {
		steps = []func() error{p.checkOrigin, p.checkNew, p.planSettings, p.planAccess, p.planQuotas, p.planTopics}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return Plan{}, err
		}
	}
	for _, note := range slices.Sorted(maps.Keys(p.named)) {
		p.notef("%s: %s.", note, strings.Join(p.named[note], ", "))
	}
	p.Store = p.state.Settings.Store
	return p.Plan, nil
}

func (p *planner) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// noteOf puts all that one thing holds for into one note.
func (p *planner) noteOf(name, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	p.named[note] = append(p.named[note], name)
}

func (p *planner) setUp(c metadata.Command) (err error) {
	p.Setup = append(p.Setup, c)
	p.state, _, err = p.state.Apply(p.state.Index+1, c)
	return err
}

func (p *planner) checkOrigin() error {
	if p.Origin == "" || len(p.Origin) > maxOrigin || strings.ContainsFunc(p.Origin, unicode.IsControl) {
		return metadata.Errorf(metadata.Invalid, "a restore must name its origin, in up to %d bytes of printable text", maxOrigin)
	}
	return nil
}

// checkNew keeps old users and rights out of a cluster that is in use.
func (p *planner) checkNew() error {
	for t := range p.state.TopicsByName() {
		if !t.Internal() && t.Restoring == "" {
			return metadata.Errorf(metadata.Conflict, "a whole backup goes only into a cluster without topics, and this one has %q; "+
				"bring single topics back with --topic", t.Name)
		}
	}
	return nil
}

func (p *planner) planSettings() error {
	set := maps.Clone(p.Catalogue.Settings)
	// The settings of a store make sense only together.
	ownStore := p.state.Settings.Store.URL != ""
	noStore := strings.EqualFold(p.Override[remoteSetting], "false")
	maps.DeleteFunc(set, func(key, _ string) bool {
		ofStore := strings.HasPrefix(key, storeSetting)
		return ofStore && (ownStore || noStore) || key == "default-"+remoteSetting && noStore
	})
	for _, key := range []string{metadata.DefaultReplicasKey, "default-" + minISRSetting} {
		if lower(set, key, p.nodes) {
			p.notef("%s is lowered to %d, the number of nodes.", key, p.nodes)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.state.Chosen)) {
		if was, both := set[key]; both && was != p.state.Chosen[key] {
			p.noteOf(key, "These settings keep the values that this cluster has")
		}
		delete(set, key)
	}
	if len(set) == 0 {
		return nil
	}
	return p.setUp(metadata.Command{Configure: &metadata.Configure{Set: set}})
}

// lower reports whether a setting was a number above most, and is now most.
func lower(settings map[string]string, name string, most int) bool {
	value, err := strconv.Atoi(settings[name])
	if err != nil || value <= most {
		return false
	}
	settings[name] = strconv.Itoa(most)
	return true
}

// planAccess gives an open cluster no users, since its nodes would then refuse to start. A secured one has the admin who restores.
func (p *planner) planAccess() error {
	if len(p.state.Users) > 0 {
		if err := p.planUsers(); err != nil {
			return err
		}
		return p.planACLs()
	}
	if len(p.Catalogue.Users) > 0 {
		p.notef("This cluster has no logins, so the backup's %s and %s are left out, and whoever reaches the cluster can read its topics.",
			units.Count(len(p.Catalogue.Users), "user"), units.Count(len(p.Catalogue.ACLs), "ACL"))
		p.WithoutUsers = true
	}
	return nil
}

// planUsers leaves every user's password as it is, and no ACL binds an admin. So whoever runs the restore stays one.
func (p *planner) planUsers() error {
	for _, u := range p.Catalogue.Users {
		switch own := p.state.User(u.Name); {
		case own == nil:
			if err := p.setUp(metadata.Command{ChangeAccess: &metadata.ChangeAccess{User: u.Name, Set: u.Credentials}}); err != nil {
				return err
			}
		case !reflect.DeepEqual(own.Credentials, u.Credentials):
			p.noteOf(u.Name, "These users keep the passwords that they have in this cluster")
		}
	}
	return nil
}

func setOf(acls []metadata.ACL) map[metadata.ACL]bool {
	set := make(map[metadata.ACL]bool, len(acls))
	for _, a := range acls {
		set[a] = true
	}
	return set
}

func (p *planner) planACLs() error {
	has := setOf(p.state.ACLs)
	missing := slices.DeleteFunc(slices.Clone(p.Catalogue.ACLs), func(a metadata.ACL) bool { return has[a] })
	// No user may be allowed something for a moment that a later ACL denies.
	slices.SortStableFunc(missing, func(a, b metadata.ACL) int { return metadata.FalseFirst(b.Deny) - metadata.FalseFirst(a.Deny) })
	for some := range slices.Chunk(missing, aclsPerCommand) {
		if err := p.setUp(metadata.Command{ChangeAccess: &metadata.ChangeAccess{Grant: some}}); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) planQuotas() error {
	has := map[metadata.Subject]bool{}
	for _, q := range p.state.Quotas {
		has[q.Subject] = true
	}
	for _, q := range p.Catalogue.Quotas {
		if has[q.Subject] {
			continue
		}
		change := &metadata.ChangeQuota{Subject: q.Subject, Produce: &q.Produce, Consume: &q.Consume}
		if err := p.setUp(metadata.Command{ChangeQuota: change}); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) planTopics() error {
	for _, saved := range p.Catalogue.Topics {
		switch t := p.state.Topic(saved.Name); {
		case p.state.Reserved(saved.Name), len(saved.Logs) == 0:
			return metadata.Errorf(metadata.Invalid, "topic %.300q has no partitions, or a name that belongs to ebb", saved.Name)
		case t == nil:
			if err := p.create(saved); err != nil {
				return err
			}
		case t.Restoring == "":
			return metadata.Errorf(metadata.Exists, "topic %q exists, and a restore overwrites nothing; "+
				"if a client has created it anew by using it, stop that client and delete the topic", t.Name)
		case t.Restoring != p.Origin:
			return metadata.Errorf(metadata.Conflict, "topic %q is half restored from %s; go on with that one, or delete the topic",
				t.Name, t.Restoring)
		default:
			if err := p.checkOverride(saved, t); err != nil {
				return err
			}
		}
		t := p.state.Topic(saved.Name)
		p.Topics = append(p.Topics, t.ID)
		p.compare(saved, t)
	}
	return nil
}

// checkOverride keeps a restore from going on under other settings than it began with. Retention may have taken records under those.
func (p *planner) checkOverride(saved Topic, t *metadata.Topic) error {
	change := metadata.ConfigureTopic{ID: t.ID, Set: map[string]string{}}
	for name, value := range p.Override {
		if value == "" {
			change.Reset = append(change.Reset, name)
		} else {
			change.Set[name] = value
		}
	}
	if err := change.Sift(p.state.Level); err != nil {
		return ofTopic(saved, err)
	}
	next, _, err := p.state.Apply(p.state.Index+1, metadata.Command{ConfigureTopic: &change})
	if err != nil {
		return ofTopic(saved, err)
	}
	if after := next.TopicByID(t.ID); !reflect.DeepEqual(after.Config, t.Config) || !maps.Equal(after.Hints, t.Hints) {
		return metadata.Errorf(metadata.Conflict, "topic %q is half restored with other settings than -c gives; "+
			"delete it, and run this command again", t.Name)
	}
	return nil
}

// create gives the topic a new id, as any that is created again. Nodes delete the logs of an id that they know to be deleted.
func (p *planner) create(saved Topic) error {
	create := metadata.CreateTopic{
		Name:       saved.Name,
		ID:         ids.NewTopic(),
		Partitions: int32(len(saved.Logs)),
		Factor:     min(saved.Replicas, p.nodes),
		Heritage:   p.state.HeritageOf(saved.Name),
		Restoring:  p.Origin,
	}
	settings := map[string]string{}
	// This cluster's defaults must not delete what those of the backup kept.
	for _, s := range metadata.TopicSettings(p.state.Level) {
		held, decides := saved.Retention[s.Name]
		if decides && held != cmp.Or(p.state.Settings.TopicDefaults[s.Name], s.Default) {
			settings[s.Name] = held
		}
	}
	maps.Copy(settings, saved.Settings)
	maps.Copy(settings, saved.Hints)
	if create.Factor < saved.Replicas {
		lower(settings, minISRSetting, create.Factor)
	}
	maps.Copy(settings, p.Override)
	maps.DeleteFunc(settings, func(name, value string) bool { return value == "" })
	create.Settings = settings
	command := metadata.Command{CreateTopic: &create}
	if err := create.Sift(p.state.Level); err != nil {
		return ofTopic(saved, err)
	}
	next, _, err := p.state.Apply(p.state.Index+1, command)
	if err != nil {
		return ofTopic(saved, err)
	}
	p.state = next
	p.Creations = append(p.Creations, command)
	return nil
}

func ofTopic(t Topic, err error) error { return fmt.Errorf("topic %.300q: %w", t.Name, err) }

// compare notes how a topic comes back otherwise than it was.
func (p *planner) compare(saved Topic, t *metadata.Topic) {
	first := t.Partitions[0]
	if first.Factor() < saved.Replicas {
		p.noteOf(t.Name, "The cluster has %s, so the replication factor is lowered from %d to %d, with %s=%d",
			units.Count(p.nodes, "node"), saved.Replicas, first.Factor(), minISRSetting, t.MinISR(first))
	}
	if saved.Local {
		p.noteOf(t.Name, "These topics did not upload to the shared store, and come back without the records that were only on disks")
	}
	retention := tier.Retention{Reached: p.now, MaxAge: t.Config.Retention}
	expiring := func(l Log) bool { return slices.ContainsFunc(l.Objects, retention.TooOld) }
	if t.Config.Delete && slices.ContainsFunc(saved.Logs, expiring) {
		p.noteOf(t.Name, "Records keep their age, and some are now past %s; to keep them, delete these topics and restore with -c %[1]s=-1", retentionSetting)
	}
}
