package statem

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"
)

// A Recorder collects the transitions that machines make, and draws them as a
// Mermaid state diagram. Give its RecordStep as [Spec.Trace]. The zero Recorder
// is ready to use, and any number of machines may share one.
type Recorder[S comparable, D, E any] struct {
	// FormatEvent, if set, returns the label of an event. By default an event
	// is labelled as [LogSteps] logs it, which for most is by type.
	FormatEvent func(E) string

	mu          sync.Mutex
	transitions []recordedTransition[S] // in order of first occurrence
	seen        map[recordedTransition[S]]bool
	overflowed  bool
}

// maxTransitions bounds the memory of a Recorder whose states or labels hold data.
const maxTransitions = 10_000

type recordedTransition[S comparable] struct {
	from, to        S
	isStart, isStop bool
	label           string
}

// RecordStep records the transition of step, unless it is known already.
func (r *Recorder[S, D, E]) RecordStep(step Step[S, D, E]) {
	if step.Kind == KindEnter {
		return
	}
	transition := recordedTransition[S]{step.From, step.To, step.Kind == KindInit, step.Kind == KindStop, r.formatLabel(&step)}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.seen[transition]:
	case len(r.transitions) == maxTransitions:
		r.overflowed = true
	default:
		if r.seen == nil {
			r.seen = make(map[recordedTransition[S]]bool)
		}
		r.seen[transition], r.transitions = true, append(r.transitions, transition)
	}
}

func (r *Recorder[S, D, E]) formatLabel(step *Step[S, D, E]) (label string) {
	switch {
	case step.Kind == KindRetry:
		return "attempt failed"
	case step.Kind == KindWaitEnd && step.Err == nil:
		return "wait succeeded"
	case step.Kind == KindWaitEnd:
		return "wait failed"
	case step.Kind == KindStop && step.Err != nil:
		return "error"
	case !step.Kind.hasEvent():
		return ""
	case r.FormatEvent != nil:
		label = r.FormatEvent(step.Event)
	default:
		label = describeEvent(step.Event).Resolve().String()
	}
	if step.Kind >= KindEventTimeout {
		label += " (" + step.Kind.String() + ")"
	}
	if step.Postponed {
		label += " (postponed)"
	}
	return label
}

// WriteMermaid writes the transitions recorded so far as a stateDiagram-v2, with
// one arrow for each pair of states. States are named as by [fmt.Sprint]. It
// fails if there were more than 10,000 distinct transitions.
func (r *Recorder[S, D, E]) WriteMermaid(w io.Writer) error {
	r.mu.Lock()
	transitions, overflowed := r.transitions, r.overflowed // the slice is only appended to
	r.mu.Unlock()
	if overflowed {
		return fmt.Errorf("cannot draw more than %d distinct transitions: states and event labels must not vary with data", maxTransitions)
	}

	var diagram strings.Builder
	diagram.WriteString("stateDiagram-v2\n")
	stateIDs := make(map[S]string)
	declareState := func(state S, isTerminal bool) string {
		if isTerminal {
			return "[*]"
		}
		if stateIDs[state] == "" {
			stateIDs[state] = fmt.Sprint("s", len(stateIDs))
			fmt.Fprintf(&diagram, "    state \"%s\" as %s\n", escapeMermaid(fmt.Sprint(state)), stateIDs[state])
		}
		return stateIDs[state]
	}
	// Mermaid draws only the last of a state's arrows to itself, so labels are merged.
	var arrows []string
	labels := make(map[string][]string)
	for _, t := range transitions {
		arrow := declareState(t.from, t.isStart) + " --> " + declareState(t.to, t.isStop)
		if _, isKnown := labels[arrow]; !isKnown {
			arrows, labels[arrow] = append(arrows, arrow), nil
		}
		if t.label != "" {
			labels[arrow] = append(labels[arrow], escapeMermaid(t.label))
		}
	}
	for _, arrow := range arrows {
		if len(labels[arrow]) > 0 {
			arrow += ": " + strings.Join(labels[arrow], "<br>")
		}
		diagram.WriteString("    " + arrow + "\n")
	}
	_, err := io.WriteString(w, diagram.String())
	return err
}

// escapeMermaid replaces with an entity code each character that Mermaid could
// read as syntax, Markdown or HTML.
func escapeMermaid(text string) string {
	if text == "" {
		return "#32;"
	}
	var escaped strings.Builder
	for i, char := range text {
		// "direction LR" is a statement wherever in a line it stands.
		followsKeyword := strings.EqualFold(text[max(i-len("direction"), 0):i], "direction")
		isPlainSpace := char == ' ' && i > 0 && !followsKeyword
		if isPlainSpace || unicode.IsLetter(char) || unicode.IsDigit(char) && i > 0 || strings.ContainsRune("().,", char) {
			escaped.WriteRune(char)
		} else {
			fmt.Fprintf(&escaped, "#%d;", char)
		}
	}
	return escaped.String()
}
