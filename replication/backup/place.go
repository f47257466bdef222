package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication/tier"
)

// ownerPrefix, followed by a cluster's id, names the file that says whose backups a destination holds.
const ownerPrefix = "backups-of-"

// Place is where backups or a shared store are.
type Place struct {
	metadata.Store
	// typed is how the user named it, and directory is empty for a bucket.
	typed, directory string
}

// ParsePlace reads a directory as people type it, file:///dir or s3://bucket/prefix. The options are those of a bucket.
func ParsePlace(typed string, options metadata.Store) (Place, error) {
	p := Place{Store: options, typed: typed}
	p.URL = typed
	if !strings.Contains(typed, "://") {
		if strings.HasPrefix(strings.ToLower(typed), "s3:") {
			return p, fmt.Errorf("%q is not a bucket: write s3://bucket/prefix", typed)
		}
		if strings.HasPrefix(strings.ToLower(typed), "file:") {
			return p, fmt.Errorf("%q is not a directory: write /dir or file:///dir", typed)
		}
		absolute, err := filepath.Abs(typed)
		if err != nil {
			return p, err
		}
		p.URL = (&url.URL{Scheme: "file", Path: absolute}).String()
	}
	if err := p.Check(); err != nil {
		return p, fmt.Errorf("%q is not a place for backups: %w", typed, err)
	}
	if u, _ := url.Parse(p.URL); u.Scheme == "file" { // Check has parsed it.
		p.directory = u.Path
	}
	if p.directory != "" && p.Endpoint != "" {
		return p, fmt.Errorf("an endpoint is for s3://bucket/prefix, and %q is a directory", typed)
	}
	return p, nil
}

func (p Place) String() string { return p.typed }

// openDestination makes the directory, if it is one, and refuses a place that is neither empty nor the cluster's.
func (p Place) openDestination(ctx context.Context, cluster string) (*tier.Store, error) {
	if p.directory != "" {
		if err := os.MkdirAll(p.directory, 0o700); err != nil {
			return nil, err
		}
	}
	store, err := tier.OpenFolder(p.Store, "")
	if err != nil {
		return nil, err
	}
	if _, err := p.ownedBy(ctx, store, cluster); err != nil {
		store.Close()
		return nil, err
	}
	return store, nil
}

// ownedBy is false for an empty place.
func (p Place) ownedBy(ctx context.Context, store *tier.Store, cluster string) (bool, error) {
	files, err := store.Files(ctx, "")
	if err != nil {
		return false, fmt.Errorf("cannot list %s: %w", p, err)
	}
	for _, f := range files {
		owner, found := strings.CutPrefix(f.Name, ownerPrefix)
		if found && owner != cluster {
			return false, refusef("%s holds the backups of cluster %s, and this is cluster %s; give each cluster a destination of its own",
				p, owner, cluster)
		}
		if found {
			return true, nil
		}
	}
	files = slices.DeleteFunc(files, func(f tier.File) bool { return f.Name == locks || f.Name == "lost+found/" })
	if len(files) > 0 {
		return false, refusef("%s holds %q, and is not itself a destination of backups; name a new or empty directory or prefix", p, files[0].Name)
	}
	return false, nil
}

// claim makes an empty destination the cluster's. The caller holds the lock.
func (p Place) claim(ctx context.Context, store *tier.Store, cluster string) error {
	owned, err := p.ownedBy(ctx, store, cluster)
	if err == nil && !owned {
		err = store.WriteFile(ctx, ownerPrefix+cluster, []byte(cluster))
	}
	if err != nil {
		return err
	}
	return store.Mark(ctx)
}

// openSource finds the catalogues: in the place itself, or in a cluster's folder of a shared store.
// A cluster that is being rebuilt has a folder of its own there, which is passed over.
func (p Place) openSource(ctx context.Context, rebuilt string) (*tier.Store, error) {
	if p.directory != "" {
		if _, err := os.Stat(p.directory); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no directory %s", p)
		}
	}
	folders, err := p.catalogued(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", p, err)
	}
	if len(folders) > 1 {
		folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == rebuilt+"/" })
	}
	switch len(folders) {
	case 0:
		return nil, refusef("%s holds no backup, and no catalogue of a shared store", p)
	case 1:
		return tier.OpenFolder(p.Store, folders[0])
	}
	return nil, refusef("%s holds several clusters, in %s; name one of them, as in %s/%s",
		p, strings.Join(folders, " and "), strings.TrimSuffix(p.typed, "/"), folders[0])
}

// catalogued lists the folders that have catalogues. The place itself is "".
func (p Place) catalogued(ctx context.Context) (folders []string, _ error) {
	root, err := tier.OpenFolder(p.Store, "")
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, err := root.Files(ctx, "")
	if err != nil {
		return nil, err
	}
	if slices.Contains(files, tier.File{Name: tier.Catalogues}) {
		return []string{""}, nil
	}
	for _, f := range files {
		if !strings.HasSuffix(f.Name, "/") {
			continue
		}
		catalogues, err := root.Files(ctx, f.Name+tier.Catalogues)
		if err != nil && f.Name != "lost+found/" {
			return nil, err
		}
		if len(catalogues) > 0 {
			folders = append(folders, f.Name)
		}
	}
	return folders, nil
}
