package spell

import "testing"

func TestClosest(t *testing.T) {
	known := []string{"id", "data-dir", "rack", "listen", "peer-listen", "retention.ms"}
	for word, want := range map[string]string{
		"data_dir": "data-dir", "dataDir": "data-dir", "rakc": "rack", "lisen": "listen",
		"peerlistn": "peer-listen", "retension-ms": "retention.ms", "colour": "", "": "",
	} {
		if got, ok := Closest(word, known); got != want || ok != (want != "") {
			t.Errorf("Closest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
