package loadgen

// pathCounts counts answers by their Tarn-Cache. There are so few values that a list beats a map.
type pathCounts []pathCount

type pathCount struct {
	path    string
	answers int64
}

func (p *pathCounts) count(path []byte) {
	if len(path) == 0 {
		return
	}
	for i := range *p {
		if c := &(*p)[i]; c.path == string(path) {
			c.answers++
			return
		}
	}
	*p = append(*p, pathCount{string(path), 1})
}

func sharesOf(counts pathCounts) map[string]float64 {
	var total int64
	for _, c := range counts {
		total += c.answers
	}
	shares := map[string]float64{}
	for _, c := range counts {
		shares[c.path] += float64(c.answers) / float64(total)
	}
	return shares
}

func (c *crowd) cacheShares() map[string]float64 {
	var all pathCounts
	for _, cl := range c.clients {
		all = append(all, cl.paths...)
	}
	return sharesOf(all)
}
