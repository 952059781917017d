process: lab
incidents: true
input: {tests: [string]}
returns: {abnormal: bool}
tasks:
  tests:
    each: =input.tests
    tasks:
      # A scan is large, and no expression looks inside it.
      scan: {call: scan, with: =item}
      assess: {when: scan.done, call: assess}
    returns: {abnormal: bool}
output: {abnormal: '=tests.output.exists(t, t.abnormal)'}
