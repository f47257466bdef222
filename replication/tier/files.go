package tier

import (
	"context"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

// Catalogues is the folder in which package backup keeps its catalogues.
const Catalogues = "catalogue/"

// OpenFolder is Open for a folder of any name, which is empty or ends in a slash. Only their owner may read the files that it writes.
func OpenFolder(where metadata.Store, folder string) (*Store, error) {
	service, err := openService(where)
	if err != nil {
		return nil, err
	}
	if d, isDirectory := service.(directory); isDirectory {
		d.private = true
		service = d
	}
	return &Store{bucket: bucket{service, stallFor}, cluster: folder, cache: newCache()}, nil
}

// File is an object that is written and read whole, or a folder if its name ends in a slash.
type File struct {
	Name string
	Size int64
}

// Files lists what is directly in a folder, by name.
func (s *Store) Files(ctx context.Context, folder string) ([]File, error) {
	items, err := s.bucket.list(ctx, s.cluster+folder)
	files := make([]File, len(items))
	for i, item := range items {
		files[i] = File{Name: item.name, Size: item.size}
	}
	return files, err
}

// WriteFile returns once a new file is durable.
func (s *Store) WriteFile(ctx context.Context, path string, data []byte) error {
	return s.bucket.put(ctx, s.cluster+path, data)
}

// ReadFile reads a file that Files has listed in a folder.
func (s *Store) ReadFile(ctx context.Context, folder string, f File) ([]byte, error) {
	data := make([]byte, f.Size)
	if f.Size == 0 {
		return data, nil
	}
	if err := s.bucket.get(ctx, s.cluster+folder+f.Name, 0, data); err != nil {
		return nil, err
	}
	return data, nil
}

// FileTime is when a file was written, by the store's clock. For a missing one the error is fs.ErrNotExist.
func (s *Store) FileTime(ctx context.Context, path string) (time.Time, error) {
	return s.bucket.modified(ctx, s.cluster+path)
}

// RemoveFile deletes a file or an empty folder, if it is there.
func (s *Store) RemoveFile(ctx context.Context, path string) error {
	return s.bucket.remove(ctx, s.cluster+path)
}

// IsObject reports whether the file is named as the objects of a partition are.
func (f File) IsObject() bool {
	_, ours := parseName(f.Name)
	return ours
}
