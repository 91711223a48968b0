package spool

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// syncDelay leaves half of the promised second for the sync itself.
const syncDelay = 500 * time.Millisecond

// Journal is a spool file for lines that its owner expects to deal with itself.
// Nobody else reads it until it is released, or the process dies.
//
// A line survives the death of the process once Write returns, and the death of
// the machine a second later. A Journal is safe for concurrent use.
type Journal struct {
	dir  *Dir
	file *lockedFile

	mu   sync.Mutex
	size int64
	torn bool        // the file ends in half a line
	sync *time.Timer // set while a line waits for its sync
}

// NewJournal creates an empty journal. End it with Discard or Release.
func (d *Dir) NewJournal() (*Journal, error) { return d.newJournal(uniqueName) }

func (d *Dir) newJournal(name func() string) (*Journal, error) {
	f, err := create(d.path, name(), name)
	if err != nil {
		return nil, err
	}
	return &Journal{dir: d, file: f}, nil
}

// Write adds whole lines, each ending in a newline. If it fails, earlier lines are
// unharmed.
func (j *Journal) Write(line []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.torn {
		if err := j.file.Truncate(j.size); err != nil {
			return err
		}
		j.torn = false
	}
	if _, err := j.file.Write(line); err != nil {
		j.torn = j.file.Truncate(j.size) != nil
		return err
	}
	j.size += int64(len(line))
	if j.sync == nil {
		j.sync = time.AfterFunc(syncDelay, j.syncInBackground)
	}
	return nil
}

// Lines returns all that was written.
func (j *Journal) Lines() ([]byte, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := make([]byte, j.size)
	_, err := j.file.ReadAt(lines, 0)
	return lines, err
}

// Discard deletes the journal, whose lines have been dealt with.
func (j *Journal) Discard() error {
	j.stopTimer()
	return errors.Join(os.Remove(j.file.Name()), j.file.Close())
}

// Release syncs the journal and leaves it for a [Reader].
func (j *Journal) Release() error {
	return errors.Join(j.syncNow(), j.file.Close())
}

func (j *Journal) syncInBackground() {
	if err := j.syncNow(); err != nil && !errors.Is(err, os.ErrClosed) {
		j.dir.log.Error("usage spool: queued events may not survive a power failure", "error", err)
	}
}

func (j *Journal) syncNow() error {
	j.stopTimer() // so a line that comes during the sync starts a new one
	if err := j.file.Sync(); err != nil {
		return err
	}
	return disk.SyncDir(j.dir.path)
}

func (j *Journal) stopTimer() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.sync != nil {
		j.sync.Stop()
		j.sync = nil
	}
}
