// Package spell finds the name that a mistyped one was meant to be.
package spell

import "strings"

// Closest returns the known word nearest to word, if one is near enough to be
// worth suggesting. Letter case and the choice of '-', '_' or '.' do not count.
func Closest(word string, known []string) (string, bool) {
	typed := fold(word)
	best, bestDistance := "", max(1, len(typed)/3)+1
	for _, k := range known {
		candidate := fold(k)
		if max(len(typed)-len(candidate), len(candidate)-len(typed)) >= bestDistance {
			continue
		}
		if d := distance(typed, candidate); d < bestDistance {
			best, bestDistance = k, d
		}
	}
	return best, best != ""
}

func fold(s string) []rune {
	return []rune(strings.NewReplacer("-", "", "_", "", ".", "", " ", "").Replace(strings.ToLower(s)))
}

// distance counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func distance(a, b []rune) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			replace := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			d[i][j] = min(replace, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
