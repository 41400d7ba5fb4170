// shipway runs this program against the packed packages. Call the wrapper as a user would, so that its own loader runs.
// QUESTION: which call reaches native code? Write it in place of the next line.
throw new System.NotImplementedException("Edit .smoke/Program.cs, so that it calls the wrapper.");
