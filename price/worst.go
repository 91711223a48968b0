package price

// Worst returns the most that a request can cost at the price p, if its counts are at most those
// of most. It allocates nothing.
//
// Every token is taken to be of the dearest kind, and every image of the dearest size, in the
// dearest tier and region. Only two dear rates depend on most, since a request must ask for
// them: that of Fast, and that of the one-hour cache, if CacheWrite1h is not zero.
func Worst(p Price, most Usage) float64 {
	at := Usage{Tier: dearest(p.Tiers, ""), Region: dearest(p.Regions, "global"), Fast: most.Fast && p.Fast > 1}

	tokens := p.worstTokens(at, most.Input, &most)
	// Nothing says that the rates above a threshold are the dearer ones.
	for long, last := p.LongContext, int64(-1); long != nil && last < long.Above && long.Above < most.Input; long, last = long.Next, long.Above {
		tokens = max(tokens, p.worstTokens(at, long.Above, &most))
	}

	for _, image := range orZero(p.Images) {
		p.Image = max(p.Image, image.Each)
	}
	p.Images = nil
	at.AudioSeconds, at.Documents, at.SearchUnits, at.Characters, at.Images = most.AudioSeconds, most.Documents, most.SearchUnits, most.Characters, most.Images
	at.WebSearches, at.FileSearches, at.CodeSessions = most.WebSearches, most.FileSearches, most.CodeSessions
	return tokens + p.cost(&at).Total
}

// worstTokens prices input and most.Output tokens as each kind that has a rate of its own, and
// takes the dearest input and the dearest output. at has the tier, the region and the speed.
func (p *Price) worstTokens(at Usage, input int64, most *Usage) float64 {
	at.Input, at.Output = input, most.Output
	var dearestInput, dearestOutput, fees float64
	try := func(parts ...*int64) {
		for _, part := range parts {
			*part = max(input, most.Output) // Cost cuts a part down to its whole
		}
		b := p.cost(&at)
		dearestInput, dearestOutput, fees = max(dearestInput, b.Input+b.CacheRead+b.CacheWrite), max(dearestOutput, b.Output), b.Tools
		for _, part := range parts {
			*part = 0
		}
	}
	tryAt := func(rate *float64, parts ...*int64) {
		if rate != nil {
			try(parts...)
		}
	}

	r := p.rates(input)
	try()
	if r.cacheRead > r.input {
		try(&at.CacheRead)
	}
	if r.cacheWrite > r.input {
		try(&at.CacheWrite)
	}
	if most.CacheWrite1h > 0 {
		try(&at.CacheWrite, &at.CacheWrite1h)
	}
	tryAt(p.InputAudio, &at.InputAudio)
	tryAt(p.InputImage, &at.InputImage)
	tryAt(p.InputVideo, &at.InputVideo)
	tryAt(p.CacheReadAudio, &at.CacheRead, &at.InputAudio, &at.CacheReadAudio)
	tryAt(p.CacheReadImage, &at.CacheRead, &at.InputImage, &at.CacheReadImage)
	tryAt(p.CacheReadVideo, &at.CacheRead, &at.InputVideo, &at.CacheReadVideo)
	tryAt(p.OutputAudio, &at.OutputAudio)
	tryAt(p.OutputImage, &at.OutputImage)
	tryAt(p.Reasoning, &at.Reasoning)
	return dearestInput + dearestOutput + fees
}

// dearest returns the name with the highest multiplier, or standard if none is above 1.
func dearest[M ~map[Name]float64, Name ~string](multipliers *M, standard Name) Name {
	found, highest := standard, 1.0
	for name, multiplier := range orZero(multipliers) {
		if multiplier > highest {
			found, highest = name, multiplier
		}
	}
	return found
}
