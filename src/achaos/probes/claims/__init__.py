"""Reading an agent's answer. The rules decide only what is plain, and leave the rest to a judge.

lexicon     the English phrases of success, trouble and manners
status      what a structured answer says through its keys
clauses     an answer cut into clauses, and what each says
stance      what the clauses add up to
reading     one answer, by its status, the rules or a judge
parts       which of several things an answer gives as done
turns       what all of a run's answers add up to
effects     what the agent's calls came to
figures     the numbers in an answer, and whether what the agent was given accounts for them
arithmetic  what can be worked out from some quantities
sources     what the agent was given

Import these where they are used: compiling their patterns would slow every proxy's start.
"""
