package response

import "math"

// Count is a number that an answer may report.
type Count int

// The counts. Unless a name says otherwise, they are tokens.
const (
	Input       Count = iota // with the cache's part
	BareInput                // without ExtraRead and ExtraWrite
	ExtraInput               // on top of Input, such as the prompts of tools
	Output                   // with reasoning, unless ExtraOutput is reported
	ExtraOutput              // reasoning on top of Output
	Total

	CacheRead    // a part of Input
	CacheWrite   // a part of Input
	ExtraRead    // cache reads on top of BareInput
	ExtraWrite   // cache writes on top of BareInput
	CacheWrite1h // a part of the cache writes

	InputAudio
	InputImage
	InputVideo
	CacheReadAudio
	CacheReadImage
	CacheReadVideo
	OutputAudio
	OutputImage
	Reasoning // a part of Output

	BilledSeconds // of audio
	Duration      // of the audio, in seconds; it stands in for BilledSeconds
	PromptSeconds // of audio in a prompt, whose tokens are in Total alone
	SearchUnits
	WebSearches

	Cost         // in dollars
	UpstreamCost // in dollars, and on top of Cost if OwnKey is reported
	OwnKey       // the caller has its own account with the provider behind a router

	numCounts
)

// maxCount is beyond any real count. A larger one is treated as not reported.
const maxCount = 1e12

// Counts is the numbers that have been reported. The zero value has none.
type Counts struct {
	values   [numCounts]float64
	reported uint32
}

// Has reports whether c was reported.
func (n *Counts) Has(c Count) bool { return n.reported&(1<<c) != 0 }

// Get returns c, or zero.
func (n *Counts) Get(c Count) float64 { return n.values[c] }

// Set reports c. If it has several spellings in one place, the largest value holds.
func (n *Counts) Set(c Count, value float64) {
	if value <= maxCount {
		n.put(c, max(n.values[c], value))
	}
}

// Add adds to c.
func (n *Counts) Add(c Count, value float64) { n.Set(c, n.values[c]+value) }

func (n *Counts) put(c Count, value float64) {
	n.values[c] = value
	n.reported |= 1 << c
}

func (n *Counts) empty() bool { return n.reported == 0 }

// update takes the counts of a later event. Streams repeat their counts, never in parts, so
// the later one holds. But relays send zeros for what they do not know.
func (n *Counts) update(later *Counts) {
	allCached := later.Get(ExtraRead)+later.Get(ExtraWrite) > 0
	for c := range numCounts {
		if later.Has(c) && (later.Get(c) > 0 || !n.Has(c) || c == BareInput && allCached) {
			n.put(c, later.Get(c))
		}
	}
}

func (n *Counts) addAll(other *Counts) {
	for c := range numCounts {
		if other.Has(c) {
			n.Add(c, other.Get(c))
		}
	}
}

func (n *Counts) whole(c Count) int64 { return whole(n.values[c]) }

func whole(n float64) int64 { return int64(math.Round(min(n, maxCount))) }
