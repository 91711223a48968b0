package spool

import (
	"errors"
	"os"
	"path/filepath"
)

// NewNotes creates a journal for lines that are not events. No [Reader] and no Perl
// process looks at it. Once its owner is dead, [Dir.ClaimNotes] finds it.
func (d *Dir) NewNotes() (*Journal, error) { return d.newJournal(uniqueNotesName) }

// ClaimNotes returns a journal of notes that nobody holds, or nil if there is none. The
// error is that of a file which cannot be opened, and comes only if no other one can.
func (d *Dir) ClaimNotes() (*Journal, error) {
	files, failure := list(d.path, notesName)
	for _, file := range files {
		journal, err := d.claim(filepath.Join(d.path, file.Name()))
		if err == nil {
			return journal, nil
		}
		if !errors.Is(err, errTaken) {
			failure = err
		}
	}
	return nil, failure
}

func (d *Dir) claim(path string) (*Journal, error) {
	f, err := own(path, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &Journal{dir: d, file: f, size: info.Size()}, nil
}
