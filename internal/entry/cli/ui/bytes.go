package ui

import (
	"fmt"
	"time"
)

// progressInterval is the shortest time between two lines about one stage of a transfer.
const progressInterval = 2 * time.Second

// Bytes returns a size such as "1.5 GiB".
func Bytes(size int64) string {
	value, units := float64(size)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", value, units[0])
}

// ByteProgress returns a function that reports on a long transfer, with a line when a stage starts and whenever it gains a percent.
func (s *Streams) ByteProgress() func(stage string, done, total int64) {
	var shownStage string
	var shownAt time.Time
	var shownPercent int64
	return func(stage string, done, total int64) {
		percent := min(100*done/max(total, 1), 100)
		if stage != shownStage {
			s.Notef("%s %s.", stage, Bytes(total))
		} else if percent > shownPercent && time.Since(shownAt) > progressInterval {
			s.Notef("  %3d%%  %s", percent, Bytes(min(done, total)))
		} else {
			return
		}
		shownStage, shownAt, shownPercent = stage, time.Now(), percent
	}
}
