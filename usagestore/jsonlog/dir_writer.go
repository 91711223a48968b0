package jsonlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

const (
	extension = ".json"
	// maxOpenFiles bounds the descriptors and threads that a burst of callers takes.
	maxOpenFiles = 64
)

// dirWriter makes a file for each event. Each caller syncs its own file, and they share the
// sync of the directory.
type dirWriter struct {
	config    Config
	slots     chan struct{}
	committer committer
}

func newDirWriter(config Config) *dirWriter {
	w := &dirWriter{config: config, slots: make(chan struct{}, maxOpenFiles)}
	w.committer.commit = func([]byte) error { return disk.SyncDir(config.Path) }
	return w
}

// prepare tries a file out, under a name that no reader looks at.
func (w *dirWriter) prepare() error {
	f, err := create(filepath.Join(w.config.Path, ".tmp-"+newID()), os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

func (w *dirWriter) write(r *record.Record) error {
	w.slots <- struct{}{}
	err := w.writeFile(r)
	<-w.slots
	if err != nil || w.config.DisableFsync {
		return err
	}
	return unknownOutcome(w.committer.add(nil))
}

func (w *dirWriter) writeFile(r *record.Record) error {
	id := newID()
	f, err := create(filepath.Join(w.config.Path, id+extension), os.O_WRONLY)
	if errors.Is(err, fs.ErrExist) {
		return w.writeFile(r)
	}
	if err != nil {
		return err
	}
	_, err = f.Write(appendLine(make([]byte, 0, typicalLine), r, id))
	if err == nil && !w.config.DisableFsync {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		return nil
	}
	if failure := os.Remove(f.Name()); failure != nil {
		return unknownOutcome(errors.Join(err, failure))
	}
	return err
}

func (*dirWriter) close() error { return nil }
