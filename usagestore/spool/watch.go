package spool

import (
	"maps"
	"strings"
)

// Watch returns a function that reports whether all the lines that this process has put in the
// spool until now have left it, whichever process has replayed them. Each call lists the directory.
// The function serves one goroutine at a time.
func (d *Dir) Watch() (gone func() bool) {
	watched, err := d.ownFiles()
	return func() bool {
		if err != nil { // any later listing has what is left of those lines
			watched, err = d.ownFiles()
			return false
		}
		present, err := d.ownFiles()
		if err != nil {
			return false
		}
		maps.DeleteFunc(watched, func(name string, _ bool) bool { return !present[name] })
		return len(watched) == 0
	}
}

// ownFiles returns the files that this process has written, by the names that they had before any
// reader claimed them.
func (d *Dir) ownFiles() (map[string]bool, error) {
	files, err := list(d.path, spoolName)
	own := map[string]bool{}
	for _, file := range files {
		name, _, _ := strings.Cut(file.Name(), ".jsonl")
		if strings.HasPrefix(name+"-", "usage-spool-"+process()+"-") {
			own[name] = true
		}
	}
	return own, err
}
