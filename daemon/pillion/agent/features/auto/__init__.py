"""Auto mode, in which a second model answers the permission questions that would otherwise go to the user.

`feature` decides which questions that model may answer, and hands them back to the user when it fails or has refused
too often. `classifier` chooses what the model is shown, and asks it: first for one word, and then, if it has any doubt,
for a reasoned verdict. `classifier` is imported only when auto mode is first used.
"""
