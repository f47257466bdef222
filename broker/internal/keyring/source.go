package keyring

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Files names the files that a node has. What has no file stays as it was given.
type Files struct {
	// Pairs has the same names as that of Keys.
	Pairs                            map[string]PairFiles
	Roots, Members, Clients, Secrets string
}

// PairFiles are those of a certificate and its key.
type PairFiles struct{ Cert, Key string }

// source is one part of Keys, with the files that it is read from. It is taken up or refused as a whole.
type source struct {
	// flag names it to the operator.
	flag  string
	files []*file
	// parse puts what the files hold into next.
	parse func(next *Keys, data [][]byte) error
	// check says why a running node must not make the change.
	check func(change) error
	// describe says what is in use, and gives away no secret.
	describe func(*Keys) string

	// inUse is what the files held when they were last taken up, and seen what they held at the last look.
	inUse, seen reading
	// refusal says why seen is not in use.
	refusal error
}

// reading is what a source's files held at one look.
type reading struct {
	data [][]byte
	err  error
}

// same takes any two failures for alike.
func (r reading) same(other reading) bool { return slices.EqualFunc(r.data, other.data, bytes.Equal) }

func (s *source) look(read func(*file) ([]byte, error)) reading {
	var r reading
	for _, f := range s.files {
		data, err := read(f)
		if err != nil {
			return reading{err: err}
		}
		r.data = append(r.data, data)
	}
	return r
}

// applied returns the keys with what was last seen in the place of this source's part.
func (s *source) applied(keys *Keys) (*Keys, error) {
	if s.seen.err != nil {
		return nil, s.seen.err
	}
	next := keys.clone()
	return next, s.parse(next, s.seen.data)
}

// sources lists the authorities before the certificates that they are to vouch for.
func (f Files) sources() ([]*source, error) {
	all := []*source{
		authoritiesSource(rootsFlag, f.Roots, func(k *Keys) *Authorities { return &k.Roots }, change.checkAuthorities),
		authoritiesSource(membersFlag, f.Members, func(k *Keys) *Authorities { return &k.Members }, change.checkAuthorities),
		authoritiesSource(clientsFlag, f.Clients, func(k *Keys) *Authorities { return &k.Clients }, change.checkApart),
		secretsSource(f.Secrets),
	}
	for _, name := range slices.Sorted(maps.Keys(f.Pairs)) {
		files := f.Pairs[name]
		halved := (files.Cert == "") != (files.Key == "")
		switch {
		case halved && name == Own:
			return nil, errors.New("--tls-cert and --tls-key go together: give both")
		case halved:
			return nil, fmt.Errorf("listener %.40q: --listener-tls-cert and --listener-tls-key go together: give both", name)
		}
		all = append(all, pairSource(name, files))
	}
	return slices.DeleteFunc(all, func(s *source) bool { return s.files[0].path == "" }), nil
}

const (
	rootsFlag   = "--tls-ca"
	membersFlag = "--peer-ca"
	clientsFlag = "--client-ca"
	secretsFlag = "--cluster-secret-file"
)

// pairFlag names the flag of a pair's "cert" or "key".
func pairFlag(listener, part string) string {
	if listener == Own {
		return "--tls-" + part
	}
	return fmt.Sprintf("--listener-tls-%s %.40s", part, listener)
}

func pairSource(listener string, files PairFiles) *source {
	flag := pairFlag(listener, "cert")
	return &source{
		flag:  flag,
		files: []*file{{flag: flag, path: files.Cert}, {flag: pairFlag(listener, "key"), path: files.Key}},
		parse: func(next *Keys, data [][]byte) (err error) {
			next.Pairs[listener], err = parsePair(data[0], data[1])
			return err
		},
		check:    func(c change) error { return cmp.Or(c.checkPair(listener), c.checkVouched(listener)) },
		describe: func(k *Keys) string { return describeCertificate(k.Pairs[listener].Chain[0]) },
	}
}

func authoritiesSource(flag, path string, part func(*Keys) *Authorities, check func(change) error) *source {
	return &source{
		flag:  flag,
		files: []*file{{flag: flag, path: path}},
		parse: func(next *Keys, data [][]byte) (err error) {
			*part(next), err = parseAuthorities(data[0])
			return err
		},
		check:    check,
		describe: func(k *Keys) string { return part(k).describe() },
	}
}

func secretsSource(path string) *source {
	return &source{
		flag:  secretsFlag,
		files: []*file{{flag: secretsFlag, path: path}},
		parse: func(next *Keys, data [][]byte) (err error) {
			next.Secrets, err = parseSecrets(data[0])
			return err
		},
		check:    change.checkSecrets,
		describe: (*Keys).describeSecrets,
	}
}
