package response

// split follows the usage of a stream that has several answers. Most servers report one
// usage for all of them, at the end or as a running total. Some report one for each answer,
// as it ends, and then those must be added up.
type split struct {
	wanted int64 // answers that the request asks for
	ended  int64 // answers that have ended
	parts  int64 // usages that came just after the end of an answer

	sum     *Counts // of those usages; nil unless several answers are wanted
	running float64 // the output of an answer that has not ended, since the last part
	total   bool    // the latest usage came after all the parts

	lastOutput float64
	withChoice bool // the latest usage came in one document with an answer
	sawRunning bool // a usage came in the middle of an answer
	restarted  bool // an output count did not grow with the text, so it is not of all answers
}

// add takes the counts of a document that has an output count.
func (s *split) add(counts *Counts, hasChoice, hasText bool) {
	if s.wanted < 2 {
		return
	}
	output := counts.Get(Output)
	repeated := s.withChoice && !hasChoice && output == s.lastOutput
	s.withChoice = hasChoice
	s.restarted = s.restarted || output < s.lastOutput || hasText && output == s.lastOutput
	s.lastOutput, s.running, s.total = output, 0, false
	switch {
	case s.ended > s.parts && !repeated:
		if s.sum == nil {
			s.sum = &Counts{}
		}
		s.sum.addAll(counts)
		s.parts++
	case s.ended >= s.wanted:
		s.total = true
	default:
		s.running, s.sawRunning = output, true
	}
}

// combine returns the counts of all answers, given the latest ones. The input of a prompt counts
// once, however many choices it has.
func (s *split) combine(latest Counts, choices, prompts int64) Counts {
	cumulative := s.sawRunning && !s.restarted
	if s.sum == nil || s.total || cumulative || s.parts == 1 && s.running == 0 {
		return latest
	}
	all := *s.sum
	all.Add(Output, s.running)
	all.values[Total] = 0 // it would repeat the shared input
	// The request may claim more choices than the upstream has made.
	copies := max(min(float64(choices), float64(s.parts)/float64(prompts)), 1)
	for _, c := range []Count{Input, BareInput, CacheRead, CacheWrite, InputAudio, InputImage, InputVideo} {
		all.values[c] /= copies
	}
	return all
}
