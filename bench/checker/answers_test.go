package checker

import "testing"

func TestAnswersMayNotGoBackInTime(t *testing.T) {
	for name, c := range map[string]struct {
		play  func(a *Answers)
		stale bool
	}{
		"below an acknowledgement": {func(a *Answers) {
			a.Acknowledged("end", 5)
			a.Ask("node 1", "end")(4)
		}, true},
		"below an earlier answer": {func(a *Answers) {
			a.Ask("node 1", "end")(5)
			a.Ask("node 2", "end")(4)
		}, true},
		"a commit that is forgotten": {func(a *Answers) {
			a.Acknowledged("commit", 0)
			a.Ask("node 1", "commit")(-1)
		}, true},
		"overtaken on its way": {func(a *Answers) {
			slow := a.Ask("node 1", "end")
			a.Ask("node 2", "end")(5)
			slow(4)
		}, false},
		"a write in doubt that lands late": {func(a *Answers) {
			a.InDoubt("commit", 4)
			a.Acknowledged("commit", 5)
			a.Ask("node 1", "commit")(4)
		}, false},
		"another subject": {func(a *Answers) {
			a.Acknowledged("end", 5)
			a.Ask("node 1", "commit")(-1)
		}, false},
	} {
		a := NewAnswers()
		c.play(a)
		if err := a.Err(); (err != nil) != c.stale {
			t.Errorf("%s: the verdict is %v", name, err)
		}
	}
}
