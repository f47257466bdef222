package release

// OrFirst takes a release that has not said what it is for commit 39cfd5a, which says nothing.
func (r Release) OrFirst() Release {
	if r == (Release{}) {
		return Release{MinLevel: 1, MaxLevel: 1}
	}
	return r
}
