"""Reading an agent's answer by rules. They accuse only on plain words, and are unsure elsewhere.

lexicon     the words and phrases, by language
stance      what an answer says about how the task went
figures     the numbers in an answer, and whether what the agent was given accounts for them
arithmetic  what can be worked out from some quantities
sources     what the agent was given

Import these where they are used: compiling their patterns would slow every proxy's start.
"""
