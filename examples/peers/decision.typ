// The licence's decision letter. letters.py hands it the step's data.
#let case = json(bytes(sys.inputs.case))

#set document(title: "Decision on " + case.number)
#set page(paper: "a4", margin: 2.5cm)
#set text(size: 11pt, lang: "en")

#grid(columns: (1fr, auto), text(size: 16pt, weight: "bold")[Licensing office], datetime.today().display("[day padding:none] [month repr:long] [year]"))
#line(length: 100%, stroke: 0.5pt)
#v(1.5cm)

= Decision on your application #case.number

Dear applicant,

You have applied for a business licence for this activity: #emph(case.activity).

#if case.granted [
  *The licence is granted.* It is registered, and you may begin today.
] else [
  *The licence is refused,* for this reason:

  #pad(left: 1cm, case.reason)
]

If you disagree with this decision, write to the office and name the number #case.number.

#v(1cm)
The licensing office
