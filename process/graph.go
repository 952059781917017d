package process

import (
	"fmt"
	"strings"
)

// Mermaid draws tasks as a flowchart in Mermaid's language, each in the colour of its state.
func Mermaid(tasks []Task) string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	draw(&b, tasks, "t", "  ")
	b.WriteString(`  classDef good fill:#e0f4e8,stroke:#126b3d,color:#126b3d
  classDef bad fill:#fce8e6,stroke:#b3261e,color:#b3261e
  classDef busy fill:#fff2d3,stroke:#7d5200,color:#7d5200
`)
	return b.String()
}

var classes = map[State]string{
	Done: "good", Committed: "good", Executing: "busy", Prepared: "busy",
	Stuck: "bad", Held: "bad", Failed: "bad", TimedOut: "bad", Aborted: "bad",
}

// draw numbers the nodes, since a name such as "end" is one of Mermaid's own words.
func draw(b *strings.Builder, tasks []Task, prefix, indent string) {
	ids := map[string]string{}
	for i, t := range tasks {
		id, label := fmt.Sprint(prefix, i), escape(t.Name)
		ids[t.Name] = id
		if t.State != Initial {
			label += ": " + escape(string(t.State))
		}
		if len(t.Tasks) == 0 {
			fmt.Fprintf(b, "%s%s[\"%s<br><i>%s</i>\"]\n", indent, id, label, escape(t.Kind))
		} else {
			fmt.Fprintf(b, "%ssubgraph %s [\"%s\"]\n", indent, id, label)
			draw(b, t.Tasks, id+"_", indent+"  ")
			fmt.Fprintf(b, "%send\n", indent)
		}
		if class := classes[t.State]; class != "" {
			fmt.Fprintf(b, "%sclass %s %s\n", indent, id, class)
		}
	}
	for _, t := range tasks {
		for _, e := range t.After {
			arrow, label := "-->", string(e.State)
			if e.Back {
				arrow = "-.->"
			}
			if e.Condition != "" {
				label = strings.TrimSpace(label + " if " + e.Condition)
			}
			if from, known := ids[e.From]; known {
				fmt.Fprintf(b, "%s%s %s|\"%s\"| %s\n", indent, from, arrow, escape(label), ids[t.Name])
			}
		}
	}
}

// escape writes all but letters, digits and harmless signs as Mermaid's entities.
func escape(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(" _.,=!-+/", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
