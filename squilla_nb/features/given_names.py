"""Common given names, and a few family names, in lower case and without accents.

A column is judged by the share of its values that hold one, so the list need not be complete.
Names that are mostly places or words, such as Victoria and May, are left out.
"""

_NAMES = """
aaron abdul abdullah abigail adam adrian ahmad ahmed aisha akira alan albert alberto alejandro alex alexander
alexandra alexei ali alice alicia alison amanda amara amelia amina amir amit amy ana ananya anders anderson
andre andrea andreas andrew angela anil anita ann anna anne anthony antonio arjun arthur ashley ayesha ayse
barbara ben benjamin beth betty bob brenda brian bruce bruno camila carl carla carlos carmen carol caroline
catherine charles charlie chen chiara chidi chinedu chloe chris christina christine christopher claire clara
claudia cynthia dan daniel daniela dave david davis deborah deepak dennis diana diane diego dmitri donald
donna dorothy douglas edward eleanor elena elif elizabeth ella ellen emeka emily emma eric erik erin ethan eva
eve fatima felix fernando fiona francesca francesco frank fred gabriel gabriela garcia gary george giovanni
giulia giuseppe gonzalez grace greg gregory hana hannah hans harry haruto hassan heather heidi helen henry
hernandez hiroshi hugo hussein ian ibrahim igor ingrid irene irina isaac isabel isabella ivan jack jacob jakub
jamal james jane janet jason javier jean jeff jeffrey jennifer jenny jeremy jessica jill jim joan joanna joao
joe johan johann john johnson jonathan jones jorge jose joseph joshua joyce juan judith judy julia julie
justin karen karl katarzyna kate katherine kathleen keith kelly ken kenji kenneth kevin khalid kim kofi kumar
kwame larry lars laura lauren lee leila leo li liam linda lisa liu lopez luca lucas lucia lucy luis lukas luke
manuel marco margaret maria marie mario marta martha martin martinez mary maryam mateo matteo matthew maya
megan mehmet mei melissa mia michael michelle miguel mike miller mohamed mohammad mohammed monica muhammad
muller mustafa nadia nancy naomi natalia natalie nathan neha ngozi nguyen nicholas nicolas nicole nikolai nina
noah nora olga oliver olivia omar oscar pablo pamela patel patricia patrick paul paula pedro peter philip
pierre piotr pooja priya rachel rafael rahul raj rajesh ravi raymond rebecca ricardo richard rita robert
roberto rodriguez roger ronald rosa ruth ryan sakura sam samantha samuel sandra sanjay sara sarah schmidt
scott sean sergei sharon shirley simon singh smith sofia sophia sophie stefan stephanie stephen steve steven
sunita susan sven svetlana takeshi tanaka tatiana teresa thomas tim timothy tom tomas tyler valentina victor
vikram vincent vladimir walter wang wei wendy william williams wilson yan yuki yusuf zainab zhang zoe 刘 吴 张 李
杨 王 赵 陈 김 박
"""
GIVEN_NAMES = frozenset(_NAMES.split())
