process: patient
incidents: true
input: {complaint: string}
tasks:
  register:
    call: register

  diagnose:
    when: register.done || review.done && !review.output.cured
    call: diagnose
    with: {complaint: =input.complaint, visit: =diagnose.round + 1}
    returns: {tests: [string], severe: bool}
  lab:
    when: diagnose.done && size(diagnose.output.tests) > 0
    process: lab.yaml
    with: {tests: =diagnose.output.tests}
  decide:
    when: lab.done || diagnose.done && size(diagnose.output.tests) == 0
    set: {admit: =diagnose.output.severe || lab.done && lab.output.abnormal}

  inpatient:
    when: decide.done && decide.output.admit
    call: treat
    with: {complaint: =input.complaint, ward: true}
  outpatient:
    when: decide.done && !decide.output.admit
    call: treat
    with: {complaint: =input.complaint, ward: false}
  review:
    when: inpatient.done || outpatient.done
    call: review
    returns: {cured: bool}

done: review.done && review.output.cured
output: {visits: =diagnose.round, tested: =lab.round > 0, admitted: =inpatient.done}
