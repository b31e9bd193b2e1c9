package ui

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const frameInterval = 100 * time.Millisecond

// terminalSize returns the size of a terminal that can be redrawn, and zeros for any other stream.
func terminalSize(w io.Writer) (width, height int) {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(f.Fd())); err == nil && width > 1 && height > 1 {
			return width, height
		}
	}
	return 0, 0
}

// TerminalWidth returns 0 unless w is a terminal that can be redrawn.
func TerminalWidth(w io.Writer) int {
	width, _ := terminalSize(w)
	return width
}

// screen redraws one frame at the bottom of a terminal. It does not change the terminal's modes, so Ctrl-C stays a
// signal and a killed command leaves nothing to restore. Bubble Tea cannot do that: without raw mode it tears its frames.
type screen struct {
	out     io.Writer
	size    func() (width, height int)
	colours colorprofile.Profile
	// drawn are the lines above the cursor that the next frame replaces.
	drawn []string
}

func newScreen(w io.Writer) *screen {
	return &screen{out: w, size: func() (int, int) { return terminalSize(w) }, colours: colorprofile.Detect(w, os.Environ())}
}

// draw replaces the last frame. The new one is cut to fit, since a line that wrapped or scrolled away could not be erased.
func (s *screen) draw(render func(width, height int) string) {
	width, height := s.size()
	if width == 0 {
		return
	}
	// The last column stays empty, because terminals disagree on where the cursor is once it is filled.
	var lines []string
	for line := range strings.Lines(render(width-1, height)) {
		if len(lines) < height-1 {
			lines = append(lines, ansi.Truncate(strings.TrimSuffix(line, "\n"), width-1, "…"))
		}
	}
	rows := 0
	for _, line := range s.drawn {
		// If the terminal was made narrower, it has wrapped the lines of the last frame.
		rows += 1 + max(ansi.StringWidth(line)-1, 0)/width
	}
	var frame strings.Builder
	frame.WriteString("\r")
	if rows > 0 {
		frame.WriteString(ansi.CursorUp(rows))
	}
	styled := &colorprofile.Writer{Forward: &frame, Profile: s.colours}
	for _, line := range lines {
		_, _ = styled.WriteString(line)
		frame.WriteString(ansi.EraseLineRight + "\n")
	}
	frame.WriteString(ansi.EraseScreenBelow)
	_, _ = io.WriteString(s.out, frame.String())
	s.drawn = lines
}

func (s *screen) clear() { s.draw(func(int, int) string { return "" }) }

// animate redraws until stop is called, and leaves the last frame on the screen. It calls render from another goroutine.
func (s *screen) animate(render func(width, height int) string) (stop func()) {
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticks := time.NewTicker(frameInterval)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				s.draw(render)
			case <-done:
				s.draw(render)
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
