package cli

import (
	"image/color"
	"io"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"golang.org/x/term"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const frameInterval = 100 * time.Millisecond

func bold(text string) string  { return lipgloss.NewStyle().Bold(true).Render(text) }
func faint(text string) string { return lipgloss.NewStyle().Faint(true).Render(text) }
func paint(c color.Color, text string) string {
	return lipgloss.NewStyle().Foreground(c).TabWidth(lipgloss.NoTabConversion).Render(text)
}

// show writes styled text and a newline. It drops the styles unless w is a terminal, and the colours under NO_COLOR.
func show(w io.Writer, text string) { _, _ = lipgloss.Fprintln(w, text) }

// symbol marks a state by shape as well as by colour. now turns the spinner, and is zero in a still picture.
func symbol(state v1.StepState, now time.Time) string {
	switch state {
	case v1.StepReady:
		return paint(lipgloss.Green, "✓")
	case v1.StepFailed:
		return paint(lipgloss.Red, "✗")
	case v1.StepRunning:
		if now.IsZero() {
			return paint(lipgloss.Cyan, "»")
		}
		spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		return paint(lipgloss.Cyan, string(spinner[now.UnixMilli()/frameInterval.Milliseconds()%int64(len(spinner))]))
	case v1.StepHeld:
		return paint(lipgloss.Yellow, "‖")
	case v1.StepSkipped:
		return paint(lipgloss.Yellow, "-")
	case v1.StepBlocked:
		return faint("⊘")
	}
	return faint("·")
}

// terminalWidth returns the width of a terminal that can be redrawn, and 0 for any other stream.
func terminalWidth(w io.Writer) int {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, _, err := term.GetSize(int(f.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// animate redraws a picture below the cursor until stop is called, and leaves the last one there. It reads no keys, so
// Ctrl-C stays a signal. draw is called from another goroutine.
func animate(terminal io.Writer, draw func(width, height int) string) (stop func()) {
	program := tea.NewProgram(animation{draw: draw}, tea.WithOutput(terminal), tea.WithInput(nil), tea.WithoutSignalHandler(), tea.WithFPS(20))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = program.Run() // The work does not depend on its picture.
	}()
	return func() {
		program.Quit()
		<-done
	}
}

type animation struct {
	draw          func(width, height int) string
	width, height int
}

func (m animation) Init() tea.Cmd {
	return tea.Tick(frameInterval, func(t time.Time) tea.Msg { return t })
}

func (m animation) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case time.Time:
		return m, m.Init()
	}
	return m, nil
}

func (m animation) View() tea.View {
	if m.width == 0 {
		return tea.NewView("")
	}
	return tea.NewView(m.draw(m.width, m.height) + "\n")
}
