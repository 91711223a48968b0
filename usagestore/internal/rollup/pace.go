package rollup

import (
	"context"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// pace sizes the steps of long work by how long the last one has written. It belongs to one
// goroutine at a time.
type pace struct {
	rows int // for the next step

	oneWriter bool
	target    time.Duration
	wrote     time.Duration
}

func newPace(d *database.Dialect) pace {
	p := pace{rows: 2000, oneWriter: d.OneWriter, target: 5 * time.Second}
	if d.OneWriter { // every writer waits meanwhile
		p.target = 50 * time.Millisecond
	}
	return p
}

// record takes the time for which a step wrote, and whether it had all the rows that it could take.
func (p *pace) record(wrote time.Duration, full bool) {
	const fewest, most = 500, 200_000
	p.wrote = wrote
	switch {
	case wrote > p.target:
		p.rows = max(p.rows*2/3, fewest)
	case full && wrote < p.target*2/3:
		p.rows = min(p.rows*3/2, most)
	}
}

// pause lets the writers of other processes have their turn. They poll for SQLite's lock, and
// would starve between steps that followed each other at once.
func (p *pace) pause(ctx context.Context) {
	if p.oneWriter {
		await.Sleep(ctx, p.wrote/2)
	}
}
