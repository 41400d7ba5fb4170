// Runs a small layer, and compares with the known answer. Arguments: the optimization level, and perhaps a GPU's id.
using System;
using System.Linq;

float[,] weights = { { 1, 2, 3, 4, 5 }, { -1, -2, -3, -4, -5 }, { 0.5f, 0, -0.5f, 2, 0.25f } };
int? device = args.Length > 1 ? int.Parse(args[1]) : null;
using var session = new Sample.Session(weights, [0.5f, 1, -1], int.Parse(args[0]), device);
float[] result = session.Run([1, 2, 3, 4, 8]);
bool right = result.SequenceEqual([70.5f, 0, 8]);
Console.WriteLine($"{(right ? "ok" : "wrong")}: {string.Join(" ", result)}");
return right ? 0 : 1;
