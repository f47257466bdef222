// Package plots draws saved benchmark results as SVG files.
package plots

import (
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/ebb/ebb/bench/internal/result"
)

// Draw writes a scenario's plots into dir, and returns their file names: the
// latency timeline if it has one, and bars for its first target if it compares systems.
func Draw(dir string, s result.Scenario) (files []string, err error) {
	for _, kind := range []struct {
		file   string
		draw   func(result.Scenario) (*plot.Plot, error)
		height vg.Length
	}{{s.Name + "-latency.svg", timeline, 320}, {s.Name + ".svg", bars, 170}} {
		p, err := kind.draw(s)
		if err == nil && p != nil {
			files = append(files, kind.file)
			err = save(p, kind.height, filepath.Join(dir, kind.file))
		}
		if err != nil {
			return nil, fmt.Errorf("drawing %s: %w", kind.file, err)
		}
	}
	return files, nil
}

func save(p *plot.Plot, height vg.Length, path string) error {
	const margin = 14
	svg := vgsvg.New(680, height)
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -margin, margin, -margin))
	var text strings.Builder
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Few readers have the font that the layout was made for; these have its widths.
	return os.WriteFile(path, []byte(strings.ReplaceAll(text.String(), "Liberation Sans", "Liberation Sans,Arial,Helvetica,sans-serif")), 0o644)
}

// The colours stay apart for readers who confuse red and green.
func colour(system result.System) color.Color {
	switch system {
	case result.Ebb:
		return color.RGBA{0, 114, 178, 255}
	case result.Kafka:
		return color.RGBA{213, 94, 0, 255}
	}
	return color.RGBA{150, 150, 150, 255}
}

func newPlot(title string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.Padding, p.Legend.YOffs, p.Legend.Padding = title, 10, -8, 3
	for _, style := range []*draw.TextStyle{&p.Title.TextStyle, &p.Legend.TextStyle,
		&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font.Variant = "Sans"
	}
	return p
}

// timeline draws each system's first good run, so that nobody picks the prettiest.
func timeline(s result.Scenario) (*plot.Plot, error) {
	var p *plot.Plot
	for _, system := range s.Systems() {
		at := slices.IndexFunc(s.Samples, func(sample result.Sample) bool {
			return sample.System == system && sample.Error == "" && sample.Timeline != nil
		})
		if at < 0 {
			continue
		}
		t := s.Samples[at].Timeline
		var points plotter.XYs
		for slot, millis := range t.SlowestMillis {
			if millis > 0 {
				points = append(points, plotter.XY{X: float64(slot)*t.SlotSeconds - t.Start, Y: millis})
			}
		}
		if len(points) == 0 {
			continue
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return nil, err
		}
		if p == nil {
			p = newPlot(fmt.Sprintf("Produce latency through the %s: the slowest write of each %g ms", t.Event, t.SlotSeconds*1000))
			p.X.Label.Text, p.Y.Label.Text = "seconds from the start of the "+t.Event, "ms"
			p.Y.Scale, p.Y.Tick.Marker, p.Legend.Top = plot.LogScale{}, plot.TickerFunc(decades), true
			p.Add(plotter.NewGrid())
		}
		line.Color, line.Width = colour(system), 1.2
		p.Add(line)
		p.Legend.Add(fmt.Sprintf("%s (%s: %.1f s)", system, t.Event, t.End-t.Start), line)
	}
	if p != nil {
		// Whole decades, with room above for the legend.
		p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(p.Y.Min))), math.Pow(10, math.Ceil(math.Log10(p.Y.Max)+0.5))
	}
	return p, nil
}

func decades(low, high float64) (ticks []plot.Tick) {
	for power := math.Round(math.Log10(low)); power <= math.Round(math.Log10(high)); power++ {
		value := math.Pow(10, power)
		ticks = append(ticks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'g', 6, 64)})
	}
	return ticks
}

func bars(s result.Scenario) (*plot.Plot, error) {
	if len(s.Targets) == 0 {
		return nil, nil
	}
	target := s.Targets[0]
	better := map[bool]string{true: "more", false: "less"}[target.AtLeast]
	p := newPlot(fmt.Sprintf("%s: %s (%s is better)", s.Name, target.Metric, better))
	var labels []string
	for _, system := range slices.Backward(s.Systems()) {
		figure := s.Figure(system, target.Metric)
		if figure.Runs == 0 {
			continue
		}
		bar, err := plotter.NewBarChart(plotter.Values{figure.Median}, 22)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(len(labels)), colour(system), 0
		p.Add(bar)
		p.X.Label.Text = figure.Unit
		labels = append(labels, fmt.Sprintf("%s: %s ", system, figure))
	}
	if len(labels) < 2 {
		return nil, nil
	}
	p.NominalY(labels...)
	p.Y.Min, p.Y.Max = -0.5, float64(len(labels))-0.5
	return p, nil
}
