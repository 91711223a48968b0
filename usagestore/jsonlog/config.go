package jsonlog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

const backend = "jsonlog"

// Mode is the layout of a log.
type Mode string

// The modes.
const (
	File Mode = "file" // one file, with a line for each event
	Dir  Mode = "dir"  // a directory, with a file for each event
)

// Config configures a [Store]. It needs a Path.
type Config struct {
	// Path is the file or the directory. The first write creates it, and its parents.
	Path string
	// Mode, when it is empty, is Dir if Path is a directory or ends in a slash, and else File.
	Mode Mode
	// DisableFsync acknowledges an event once the operating system has it, as Perl does by
	// default. It then survives the death of the process, but not that of the machine.
	DisableFsync bool
	// LockTimeout is how long to wait for another process to unlock the file, before the log
	// counts as unavailable. The default is 30 seconds.
	LockTimeout time.Duration
	// Logger hears of what reads have to skip. Nil means [slog.Default].
	Logger *slog.Logger
}

func (c Config) resolve() (_ Config, err error) {
	c.Mode = Mode(strings.ToLower(strings.TrimSpace(string(c.Mode))))
	switch {
	case !disk.HaveFlock:
		return c, fmt.Errorf("a JSON log needs flock, which %s lacks: %w", runtime.GOOS, errors.ErrUnsupported)
	case strings.TrimSpace(c.Path) == "":
		return c, errors.New("Config.Path is required")
	case c.Mode != "" && c.Mode != File && c.Mode != Dir:
		return c, fmt.Errorf("Config.Mode is %q, and neither %q nor %q", c.Mode, File, Dir)
	case c.LockTimeout < 0:
		return c, errors.New("Config.LockTimeout is negative")
	}
	if strings.HasSuffix(c.Path, "/") {
		if c.Mode == File {
			return c, fmt.Errorf("Config.Mode is %q, but Config.Path ends in a slash", File)
		}
		c.Mode = Dir
	}
	c.LockTimeout = cmp.Or(c.LockTimeout, 30*time.Second)
	c.Logger = safelog.New(c.Logger, slog.String("backend", backend))
	c.Path, err = filepath.Abs(c.Path)
	return c, err
}

// mode returns the layout, for which it may have to look at the path.
func (c Config) mode() Mode {
	if c.Mode != "" {
		return c.Mode
	}
	if info, err := os.Stat(c.Path); err == nil && info.IsDir() {
		return Dir
	}
	return File
}
